"""The `landlock` level of isolation. The other cases measure the level that the host comes to by itself."""

from __future__ import annotations

import json
import statistics
from dataclasses import replace
from typing import Iterator

import one_call
import served
from measure import Effort, Row, check, compare
from stage import Stage

SERVED_PYTHON_TARGET = 5
FILE_CALLS = """import json, os, sys, time
def each(action):
    started = time.perf_counter()
    for _ in range(2000): action(sys.argv[0])
    return (time.perf_counter() - started) / 2000 * 1e6
print(json.dumps({"text": json.dumps([each(os.stat), each(lambda path: os.close(os.open(path, os.O_RDONLY)))])}))
"""


def at_landlock(stage: Stage, name: str) -> Stage:
    """A stage of its own, whose policy demands the level."""
    own = Stage(stage.skillcell, stage.folder / name)
    own.state.mkdir()
    (own.state / "policy.yaml").write_text("isolation: landlock\n")
    return own


def relabel(row: Row, target: float = 0) -> Row:
    holds = float(row.result.removesuffix("x")) >= target
    return replace(row, case=f"`landlock`: {row.case}", target=f"{target:g}x" if target else "", holds=holds)


def file_calls(stage: Stage, effort: Effort) -> Iterator[Row]:
    skill = stage.skill("files", "echo/echo.py")
    skill.program.write_text(FILE_CALLS)

    def microseconds(level: str) -> list[float]:
        reply = json.loads(
            stage.run([stage.skillcell, "run", str(skill.folder), "--isolation", level], b'{"text": ""}')
        )
        check(reply["meta"]["isolation"], level)
        return list(json.loads(reply["result"]["text"]))

    rounds = [[microseconds(level) for level in ("landlock", "namespaces")] for _ in range(max(3, effort.rounds // 50))]
    for index, call in enumerate(["stat", "open"]):
        figures = [statistics.median(sample[side][index] for sample in rounds) for side in (0, 1)]
        yield compare(f"one `{call}` in a skill", "`namespaces`", figures, "µs", 0)


def rows(stage: Stage, effort: Effort) -> Iterator[Row]:
    yield from (relabel(row, SERVED_PYTHON_TARGET) for row in served.python(at_landlock(stage, "python"), effort))
    for name, case in [("path", served.path), ("native", served.native), ("node", served.node), ("run", one_call.rows)]:
        yield from (relabel(row) for row in case(at_landlock(stage, name), effort))
    yield from (relabel(row) for row in file_calls(stage, effort))
