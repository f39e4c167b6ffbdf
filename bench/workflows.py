"""Workflows: independent steps side by side, and what the engine adds to each step of a chain."""

from __future__ import annotations

import json
from typing import Iterator

from installed import growth
from measure import Effort, Row, Timed, echo, latencies, timed_tool
from one_call import timed_run
from servers import our_stdio, start
from stage import TEXT_SCHEMA, Stage

PARALLEL, MOST_SLOWDOWN = 10, 1.5
CHAIN, MOST_ADDED_MS = 50, 0.2


def workflow(stage: Stage, name: str, skill: str, count: int, is_chain: bool) -> str:
    """It answers with its input, which has passed through every step of a chain."""
    sources = [f".s{number - 1}.text" if is_chain and number else ".text" for number in range(count)]
    steps = [
        {"name": f"s{number}", "skill": skill, "input": {"text": "{{ " + source + " }}"}, "output": f"s{number}"}
        for number, source in enumerate(sources)
    ]
    keys = {"name": name, "inputSchema": TEXT_SCHEMA, "steps": steps, "result": "{{ .s" + str(count - 1) + " }}"}
    folder = stage.skills / name
    folder.mkdir()
    (folder / "skill.json").write_text(json.dumps(keys))
    return str(folder)


def rows(stage: Stage, effort: Effort) -> Iterator[Row]:
    stage.skill("nap", "echo/nap.py")
    stage.skill("nap-sh", "echo/nap.sh", sandbox={"allowedCommands": ["sleep"]})
    stage.skill("echo", "echo/echo")
    stage.skill("effect", "echo/echo", sideEffects=True)
    naps = {
        skill: [workflow(stage, f"{skill}-{count}", skill, count, False) for count in (PARALLEL, 1)]
        for skill in ("nap-sh", "nap")
    }
    for skill in ("echo", "effect"):
        workflow(stage, f"{skill}-chain", skill, CHAIN, True)
    few = max(1, effort.rounds // 25)

    def command(folder: str) -> Timed:
        return lambda number: timed_run(stage, [stage.skillcell, "run", folder], {"text": f"hello {number}"})

    for kind, folders in zip(("shell", "Python"), naps.values()):
        ten, one = latencies([command(folder) for folder in folders], few)
        yield growth(f"{PARALLEL} independent 200 ms steps, {kind}, `run`", "One step", ten, one, MOST_SLOWDOWN)
    with start(stage, our_stdio(stage)) as server:
        session = server.session()
        ten, one = latencies([timed_tool(session, f"nap-{count}") for count in (PARALLEL, 1)], few)
        yield growth(f"{PARALLEL} independent 200 ms steps, Python, served", "One step", ten, one, MOST_SLOWDOWN)

        direct = timed_tool(session, "echo", echo)
        chains = [timed_tool(session, f"{skill}-chain") for skill in ("echo", "effect")]
        calls, *chained = latencies([lambda number: sum(direct(number) for _ in range(CHAIN)), *chains], few * 5)
    for kind, target, total in zip(("", ", each with side effects"), (MOST_ADDED_MS, 0), chained):
        added = (total - calls) / CHAIN
        figures = [f"{time / CHAIN:.3f} ms" for time in (total, calls)]
        yield Row(
            f"A step in a served chain of {CHAIN}{kind}",
            "The same calls, one by one",
            figures[0],
            figures[1],
            f"{added:+.3f} ms",
            f"under {target} ms more" if target else "",
            not target or added < target,
        )
