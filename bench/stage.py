"""A scratch folder with skills, a workspace and skillcell's state."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

BENCH = Path(__file__).resolve().parent
REPOSITORY = BENCH.parent
# Both sides then run the same interpreter, with no version manager's shim in the peer's way.
SYSTEM_PATH = "/usr/bin:/bin"
TEXT_SCHEMA = {
    "type": "object",
    "properties": {"text": {"type": "string"}},
    "required": ["text"],
    "additionalProperties": False,
}
COMPILERS = {"": ["cc", "-static"], ".wasm": ["clang", "--target=wasm32-wasi", "--sysroot=/usr"]}
INTERPRETERS = {".py": "python3", ".cjs": "node", ".sh": "sh"}


@dataclass
class Skill:
    name: str
    program: Path
    input_schema: object
    output_schema: object
    interpreter: str | None = None

    @property
    def folder(self) -> Path:
        return self.program.parent

    def command(self) -> list[str]:
        interpreter = self.interpreter or INTERPRETERS.get(self.program.suffix)
        return [program(interpreter), str(self.program)] if interpreter else [str(self.program)]


@dataclass
class Stage:
    skillcell: str
    folder: Path
    environment: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        for folder in (self.skills, self.workspace, self.folder / "home"):
            folder.mkdir(parents=True)
        own = {"HOME": str(self.folder / "home"), "SKILLCELL_HOME": str(self.state)}
        self.environment = {"PATH": SYSTEM_PATH, "OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1", **own}

    @property
    def skills(self) -> Path:
        return self.folder / "skills"

    @property
    def workspace(self) -> Path:
        return self.folder / "work"

    @property
    def state(self) -> Path:
        return self.folder / "state"

    def skill(
        self, name: str, source: str, schema: object = TEXT_SCHEMA, output: object = None, **keys: object
    ) -> Skill:
        """`source` is a file under bench/. Without an extension, or with `.wasm`, it is built from C."""
        origin = BENCH / source
        skill = Skill(name, self.skills / name / origin.name, schema, output or schema)
        skill.folder.mkdir()
        if origin.suffix in COMPILERS:
            compiler, *flags = COMPILERS[origin.suffix]
            build = [program(compiler), *flags, "-O2", "-o", str(skill.program), str(origin.with_suffix(".c"))]
            subprocess.run(build, check=True)
        else:
            shutil.copy(origin, skill.folder)
        manifest = {"name": name, "version": "1.0.0", "description": f"Runs {source}.", "entryPoint": origin.name}
        keys = {**manifest, "inputSchema": schema, "outputSchema": skill.output_schema, **keys}
        # As YAML, which is the slower of the two to read.
        lines = (f"{key}: {json.dumps(value)}\n" for key, value in keys.items())
        (skill.folder / "skill.yaml").write_text("".join(lines))
        return skill

    def run(self, command: list[str], data: bytes = b"", is_quiet: bool = False) -> bytes:
        stderr = subprocess.DEVNULL if is_quiet else None
        return subprocess.check_output(command, input=data, env=self.environment, cwd=self.workspace, stderr=stderr)

    def install(self, skill: Skill, data: bytes) -> str:
        """Approves its packages, and installs them with the user's registry settings. Returns their folder."""
        self.run([self.skillcell, "grant", str(skill.folder), "--yes"])
        own = {**os.environ, "PATH": SYSTEM_PATH, "SKILLCELL_HOME": str(self.state)}
        subprocess.check_output([self.skillcell, "run", str(skill.folder)], input=data, env=own, cwd=self.workspace)
        shown = json.loads(self.run([self.skillcell, "inspect", str(skill.folder), "--json"]))
        return str(shown["sandbox"]["packages"]["environment"])

    def token(self, caller: str) -> str:
        return self.run([self.skillcell, "token", "create", caller]).decode().strip()


def program(name: str) -> str:
    return shutil.which(name, path=SYSTEM_PATH) or sys.exit(f"this needs {name} in {SYSTEM_PATH}")


def add_program_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--skillcell", metavar="PATH", help="default: this checkout, built as it is released")


def program_under_test(given: str | None) -> str:
    if not given:
        subprocess.run(["cargo", "static"], cwd=REPOSITORY, check=True)
    return os.path.abspath(given or REPOSITORY / "target" / "release" / "skillcell")
