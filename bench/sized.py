"""A stage in which everything has a size, for timing every command and route when it is small and 100 times larger.

At size 1 there are 10 installed skills, a project of 3, 100 audit lines, and a skill `wide` with 10 fields, 10 files of
2 KB, a paragraph of instructions and one test case. An input fills every field with 100 characters.
"""

from __future__ import annotations

import json
import statistics
from dataclasses import dataclass, replace
from typing import Callable, Iterator, Tuple

from measure import Effort, Row
from stage import Stage

SIZES = (1, 100)
MOST_GROWTH = 120
PROSE = "Read the input, decide what it needs, and write the result beside it.\n"

# What was done, and its milliseconds. The same thing may come many times.
Timings = Iterator[Tuple[str, float]]


@dataclass
class Sized:
    stage: Stage
    size: int

    def __post_init__(self) -> None:
        stage = self.stage
        others = [str(stage.skill(f"other-{number}", "echo/echo.sh").folder) for number in range(10 * self.size)]
        self.do("install", *others)
        fields = {name: {"type": "string", "maxLength": 200, "description": name} for name in self.input(0)}
        schema = {"type": "object", "properties": fields, "additionalProperties": False}
        self.wide = stage.skill("wide", "echo/echo.py", schema).folder
        files = {f"data/{number}.txt": f"{number} {PROSE}" * 28 for number in range(10 * self.size)}
        cases = [{"name": f"case {number}", "input": {"field_0": str(number)}} for number in range(self.size)]
        files["test/cases.json"] = json.dumps(cases)
        files["SKILL.md"] = f"---\nname: wide\ndescription: Echoes.\n---\n{PROSE * 10 * self.size}"
        files["echo.py"] = "import sys\nsys.stdout.write(sys.stdin.read())\n"
        files["OWNERS"] = "The benchmark\n"
        for name, text in files.items():
            (self.wide / name).parent.mkdir(exist_ok=True)
            (self.wide / name).write_text(text)

    def input(self, call: int) -> dict[str, str]:
        return {f"field_{number}": f"{call:100}" for number in range(10 * self.size)}

    def do(self, *arguments: str, data: bytes = b"") -> bytes:
        return self.stage.run([self.stage.skillcell, *arguments], data, is_quiet=True)


def rows(stage: Stage, effort: Effort, timings: Callable[[Sized, int], Timings]) -> Iterator[Row]:
    small: dict[str, list[float]] = {}
    large: dict[str, list[float]] = {}
    for size, times in zip(SIZES, (small, large)):
        sized = Sized(replace(stage, folder=stage.folder / str(size)), size)
        for what, elapsed in timings(sized, max(1, effort.rounds // 100)):
            times.setdefault(what, []).append(elapsed)
    for what, samples in small.items():
        first, second = statistics.median(samples), statistics.median(large[what])
        figures = (f"{second:.2f} ms", f"{first:.2f} ms", f"{second / first:.1f}x the time", f"at most {MOST_GROWTH}x")
        yield Row(f"{what}, large", "Small", *figures, second <= MOST_GROWTH * first)
