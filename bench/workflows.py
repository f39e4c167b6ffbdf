"""Workflows: independent steps side by side, and what the engine adds to each step of a chain."""

from __future__ import annotations

import json
from contextlib import closing
from typing import Iterator

from clients import Caller, Http
from installed import growth
from measure import Effort, Row, Timed, check, echo, latencies, timed_tool
from one_call import timed_run
from servers import our_http, our_stdio, start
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
    yield from engine(stage, effort)


def engine(stage: Stage, effort: Effort) -> Iterator[Row]:
    """What is left of a chain's own time without its steps' calls. That includes making each step's cell ready again."""
    token = stage.token("bench")
    with start(stage, our_http(stage)) as server, closing(Http(server.port())) as connection:
        caller = Caller(connection.port, token)

        def between(name: str) -> Timed:
            def run(number: int) -> float:
                arguments, expected = echo(number)
                reply = json.loads(connection.exchange(caller.invoke(name, arguments)))
                check(reply.get("result", reply), expected)
                meta = reply["meta"]
                return float(meta["durationMs"] - sum(step["durationMs"] for step in meta["steps"])) / CHAIN

            return run

        plain, synced = latencies([between("echo-chain"), between("effect-chain")], max(1, effort.rounds // 5))
    case, limit = f"The engine, for each step of a served chain of {CHAIN}", f"under {MOST_ADDED_MS} ms"
    yield Row(case, "", f"{plain:.3f} ms", "", "", limit, plain < MOST_ADDED_MS)
    yield Row("The same with side effects, each synced to disk first", "", f"{synced:.3f} ms", "", "", "", True)
