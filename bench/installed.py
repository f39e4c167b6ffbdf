"""Installed skills: `run` by name as the store and the skill grow, and the commands that manage them.

The skill is the static C echo, so that nothing hides the cost. The large ones add 100 MB of random bytes to it.
"""

from __future__ import annotations

import json
import os
import time
from dataclasses import replace
from typing import Iterator

from measure import Effort, Row, Timed, check, latencies, timed_tool
from one_call import timed_run
from servers import start
from stage import Stage

LARGE_BYTES = 100_000_000
BATCH = 500
MOST_GROWTH = 1.2
MOST_SEARCH_MS = 50


def seconds_of(stage: Stage, *arguments: str) -> float:
    started = time.perf_counter()
    stage.run([stage.skillcell, *arguments], is_quiet=True)
    return time.perf_counter() - started


def filled(stage: Stage, count: int) -> Stage:
    """A stage of its own, with `echo` among that many installed skills."""
    own = replace(stage, folder=stage.folder / str(count))
    names = [f"other-{number}" for number in range(count - 1)]
    folders = [str(own.skill(name, "echo/echo.sh").folder) for name in names]
    folders.append(str(own.skill("echo", "echo/echo").folder))
    for first in range(0, count, BATCH):
        seconds_of(own, "install", *folders[first : first + BATCH])
    return own


def by_name(stage: Stage, skill: str) -> Timed:
    return lambda number: timed_run(stage, [stage.skillcell, "run", skill], {"text": f"hello {number}"})


def growth(case: str, peer: str, ours: float, theirs: float, target: float = 0) -> Row:
    limit = f"at most {target:g}x" if target else ""
    holds = not target or ours <= target * theirs
    return Row(case, peer, f"{ours:.2f} ms", f"{theirs:.2f} ms", f"{ours / theirs:.2f}x the time", limit, holds)


def alone(case: str, seconds: float) -> Row:
    return Row(case, "", f"{seconds * 1000:.0f} ms", "", "", "", True)


def timed_search(stage: Stage) -> Timed:
    """Every skill but `echo` has the word `other`, and all have `runs`, so all are scored."""

    def search(number: int) -> float:
        # Three digits, which no other skill's name has.
        name, started = f"other-{100 + number % 899}", time.perf_counter()
        found = stage.run([stage.skillcell, "search", "--json", "runs", name])
        elapsed = (time.perf_counter() - started) * 1000
        check(json.loads(found)[0]["name"], name)
        return elapsed

    return search


def searches(few: Stage, many: Stage, effort: Effort) -> Iterator[Row]:
    yield alone("The first `search` of 10,000 new skills", seconds_of(many, "search", "echo"))
    ours, theirs = latencies([timed_search(many), timed_search(few)], effort.rounds)
    row = growth("`search`, of 10,000 installed", "Of 1,000", ours, theirs)
    yield replace(row, target=f"at most {MOST_SEARCH_MS} ms", holds=ours <= MOST_SEARCH_MS)


def rows(stage: Stage, effort: Effort) -> Iterator[Row]:
    few, many = filled(stage, 1_000), filled(stage, 10_000)
    large, installs = {"large-20": 20, "large-5000": 5_000}, []
    for name, count in large.items():
        folder = few.skill(name, "echo/echo").folder
        for number in range(count):
            file = folder / f"data-{number // 50}" / str(number)
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(os.urandom(LARGE_BYTES // count))
        installs.append(seconds_of(few, "install", str(folder)))
    os.sync()

    skills = ["echo", str(few.skills / "echo"), *large]
    sides = [by_name(many, "echo"), *(by_name(few, skill) for skill in skills)]
    among_many, plain, by_path, *larger = latencies(sides, effort.rounds)
    yield growth("`run` by name", "The same skill by its path", plain, by_path)
    yield growth("`run` by name, of 10,000 installed", "Of 1,000", among_many, plain, MOST_GROWTH)
    for count, ours in zip(large.values(), larger):
        yield growth(f"`run` by name, 100 MB in {count:,} files", "The plain skill", ours, plain, MOST_GROWTH)
    with start(few, [few.skillcell, "mcp"]) as server:
        session = server.session()
        plain, ours = latencies([timed_tool(session, name) for name in ("echo", "large-5000")], effort.rounds)
    yield growth("Served, 100 MB in 5,000 files", "The plain skill", ours, plain)

    yield from searches(few, many, effort)
    yield alone("`install`, among 10,000", seconds_of(many, "install", str(many.skill("new", "echo/echo.py").folder)))
    first = seconds_of(many, "search", "echo")
    row = alone("The first `search` after that", first)
    yield replace(row, target=f"at most {MOST_SEARCH_MS} ms", holds=first * 1000 <= MOST_SEARCH_MS)
    for count, seconds in zip(large.values(), installs):
        yield alone(f"`install`, 100 MB in {count:,} files", seconds)
    yield alone("`list`, 10,000", seconds_of(many, "list"))
