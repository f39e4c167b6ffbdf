"""A temporary workspace in which a test calls the bundled skills and the examples."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAM = os.environ["SKILLCELL_UNDER_TEST"]
# One for all the tests of a process, so that each skill's packages are installed once.
STATE = tempfile.TemporaryDirectory(prefix="skillcell-state.")
# Installations must find the host's package index.
INDEX_SETTINGS = {name: value for name, value in os.environ.items() if name.startswith(("PIP_", "UV_", "SSL_CERT_"))}


def address(skill: str | Path) -> str:
    """A name is a bundled skill. With $SKILLS_FROM_SOURCE, it is read from the checkout and needs no new build."""
    if isinstance(skill, str) and os.environ.get("SKILLS_FROM_SOURCE"):
        skill = REPOSITORY / "crates/harness/skills" / skill
    return str(skill)


class World(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.workspace, self.home = self.root / "work", self.root / "home"
        self.workspace.mkdir()
        self.home.mkdir()
        own = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(self.home), "SKILLCELL_HOME": STATE.name}
        self.environment = INDEX_SETTINGS | own

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def attempt(self, *words: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
        options = {"env": self.environment, "cwd": self.workspace, "input": stdin, "timeout": 600}
        return subprocess.run(list(map(str, words)), capture_output=True, encoding="utf-8", check=False, **options)

    def run_program(self, *words: object, stdin: str = "") -> str:
        ran = self.attempt(*words, stdin=stdin)
        self.assertEqual(ran.returncode, 0, f"{words}\n{ran.stdout}\n{ran.stderr}")
        return ran.stdout

    def skillcell(self, *words: object, stdin: str = "") -> str:
        return self.run_program(PROGRAM, *words, stdin=stdin)

    def reply(self, skill: str | Path, given: object, *flags: object) -> Any:
        ran = self.attempt(PROGRAM, "run", address(skill), "--yes", *flags, stdin=json.dumps(given))
        self.assertTrue(ran.stdout, ran.stderr)
        return json.loads(ran.stdout)

    def call(self, skill: str | Path, given: object, *flags: object) -> Any:
        """The result of a call that succeeds with no violation. `run` is taken by unittest."""
        reply = self.reply(skill, given, *flags)
        self.assertIn("result", reply)
        self.assertEqual(reply["meta"]["violations"], [])
        return reply["result"]

    def refusal(self, code: str, skill: str | Path, given: object, *flags: object) -> str:
        """The message of a call that fails with that code."""
        reply = self.reply(skill, given, *flags)
        self.assertEqual(reply.get("error", {}).get("code"), code, reply)
        return reply["error"]["message"]

    def check(self, skill: str | Path, *flags: object, cases: int = 15) -> None:
        """Lints the skill, runs its own cases and fuzzes it."""
        self.skillcell("lint", "--strict", address(skill))
        self.skillcell("test", address(skill), "--fuzz-input", "--strict", "--yes", "--cases", cases, *flags)
