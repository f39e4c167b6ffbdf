"""Managing SKILL.md skills, beside Vercel's `skills` and the reference validator.

Each skill has 4 KB of instructions, two references and a script. Each `add` starts from an empty home.
"""

from __future__ import annotations

import os
import shutil
import time
from pathlib import Path
from typing import Callable, Iterator

from measure import Effort, Row, Timed, check, compare, latencies
from servers import PEERS, install_peers
from stage import Stage, program

COUNT = 20
PROSE = "Read the input, decide what it needs, and write the result beside it.\n"
SCRIPT = "import sys\nprint(sys.argv[1])\n"


def write_skills(folder: Path) -> list[str]:
    names = [f"skill-{number:02}" for number in range(COUNT)]
    for name in names:
        files = {
            "SKILL.md": f"---\nname: {name}\ndescription: Does the job of {name}.\n---\n{PROSE * 60}",
            "references/formats.md": PROSE * 100,
            "references/errors.md": PROSE * 30,
            "scripts/echo.py": SCRIPT,
        }
        for path, text in files.items():
            (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / path).write_text(text)
    return names


def timed(stage: Stage, command: list[str], expected: list[str], before: Callable[[], None] = lambda: None) -> Timed:
    def call(_: int) -> float:
        before()
        started = time.perf_counter()
        printed = stage.run(command, is_quiet=True).decode()
        elapsed = (time.perf_counter() - started) * 1000
        check([word for word in expected if word not in printed], [])
        return elapsed

    return call


def rows(stage: Stage, effort: Effort) -> Iterator[Row]:
    install_peers()
    names, source, rounds = write_skills(stage.skills), str(stage.skills), max(1, effort.rounds // 20)
    ours, theirs = [stage.skillcell], [program("node"), str(PEERS / "node_modules/skills/bin/cli.mjs")]

    def empty() -> None:
        for folder in (stage.state, stage.folder / "home"):
            shutil.rmtree(folder, ignore_errors=True)
        (stage.folder / "home").mkdir()
        os.sync()

    adds = [[*ours, "add", source, "--yes"], [*theirs, "add", source, "--yes", "--global", "--agent", "codex"]]
    figures = latencies([timed(stage, add, names, empty) for add in adds], rounds)
    yield compare(f"`add`, {COUNT} local SKILL.md skills", "Vercel's `skills`", figures, "ms", 5)

    for add in adds:
        stage.run(add, is_quiet=True)
    sides = [timed(stage, [*ours, "list"], names), timed(stage, [*theirs, "list", "--global"], names)]
    yield compare("`list` them", "Vercel's `skills`", latencies(sides, rounds), "ms", 10)

    validators = [ours, [str(PEERS / "venv/bin/agentskills")]]
    sides = [timed(stage, [*command, "validate", str(stage.skills / names[0])], names[:1]) for command in validators]
    yield compare("`validate` one", "`skills-ref`", latencies(sides, rounds), "ms", 10)

    word = "hello"
    direct = [program("python3"), str(stage.skills / names[0] / "scripts/echo.py"), word]
    sides = [timed(stage, command, [word]) for command in ([*ours, "exec", names[0], "echo.py", word], direct)]
    yield compare(
        "`exec` a Python script", "The script, with no sandbox", latencies(sides, effort.rounds // 5), "ms", 0
    )
