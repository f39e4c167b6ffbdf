"""`skillcell test --fuzz-input`, beside starting the same Python script with no sandbox for each case."""

from __future__ import annotations

import json
import statistics
import time
from typing import Iterator

from measure import Effort, Row, check, compare, turns
from one_call import timed_run
from stage import Stage

CASES = 1000
TURNS = 3


def rows(stage: Stage, effort: Effort) -> Iterator[Row]:
    """Only inputs that the skill runs on count as cases. The refused ones, and the start of skillcell, come on top."""
    skill = stage.skill("echo", "echo/echo.py")

    def fuzz() -> float:
        command = [stage.skillcell, "test", str(skill.folder), "--fuzz-input", f"--cases={CASES}", "--json"]
        started = time.perf_counter()
        report = json.loads(stage.run(command))
        elapsed = time.perf_counter() - started
        check((report["verdict"], report["fuzz"]["results"]), ("PASS", CASES))
        return elapsed

    def start_bare() -> float:
        bare = skill.command()
        return sum(timed_run(stage, bare, {"text": f"hello {number}"}) for number in range(CASES)) / 1000

    seconds: list[list[float]] = [[], []]
    for side in turns(2, max(1, min(TURNS, effort.rounds // 100))):
        seconds[side].append([fuzz, start_bare][side]())
    medians = [statistics.median(side) for side in seconds]
    yield compare(f"Fuzzing Python, {CASES:,} cases", f"{CASES:,} bare starts", medians, "s", 5)
