"""A served call, beside what people would use instead. Each skill is called `echo`, as the peers' tools are."""

from __future__ import annotations

import json
import statistics
import time
from contextlib import contextmanager
from dataclasses import replace
from typing import Iterator

import processes
from clients import Caller, Http, Pipes
from measure import (
    IN_FLIGHT,
    Effort,
    Row,
    Timed,
    check,
    compare,
    echo,
    exchange,
    latencies,
    pipelined,
    throughputs,
    timed_tool,
)
from servers import harness, our_http, our_stdio, peer, start
from stage import TEXT_SCHEMA, Stage

FILE_SCHEMA = {
    **TEXT_SCHEMA,
    "properties": {"text": {"type": "string"}, "file": {"type": "string", "format": "path"}},
    "required": ["text", "file"],
}
FILE_COUNT = 100
NUMPY_VERSION = "2.2.6"
# Calls this quick need more rounds for a steady median, and for Node to have compiled the peer's hot code.
QUICK_ROUNDS = 20
MOST_HTTP_EXTRA_MS = 0.2


@contextmanager
def sessions(stage: Stage, theirs: list[str]) -> Iterator[list[Pipes]]:
    with start(stage, our_stdio(stage)) as ours, start(stage, theirs) as other:
        yield [ours.session(), other.session()]


def echoes(sides: list[Pipes]) -> list[Timed]:
    return [timed_tool(side, "echo") for side in sides]


def python(stage: Stage, effort: Effort) -> Iterator[Row]:
    with sessions(stage, harness(stage, [stage.skill("echo", "echo/echo.py")])) as sides:
        yield compare("Python, a fresh process", "Harness", latencies(echoes(sides), effort.rounds), "ms", 10)
        rates = throughputs([pipelined(side, "echo") for side in sides], effort.seconds)
        yield compare(f"Python, {IN_FLIGHT} in flight", "Harness", rates, "calls/s", 10)


def numpy(stage: Stage, effort: Effort) -> Iterator[Row]:
    skill = stage.skill("echo", "echo/with_numpy.py", runtimeDependencies={"numpy": NUMPY_VERSION})
    # The peer runs the same environment's interpreter, and so the same numpy.
    environment = stage.install(skill, b'{"text": "hello"}')
    theirs = harness(stage, [replace(skill, interpreter=f"{environment}/python/bin/python3")], [environment])
    with sessions(stage, theirs) as sides:
        yield compare("Python that imports numpy", "Harness", latencies(echoes(sides), effort.rounds // 2), "ms", 40)


def path(stage: Stage, effort: Effort) -> Iterator[Row]:
    for number in range(FILE_COUNT):
        (stage.workspace / f"{number}.txt").write_text(f" from file {number}")

    def work(number: int) -> tuple[object, object]:
        text, file = f"hello {number}", number % FILE_COUNT
        return {"text": text, "file": f"{file}.txt"}, {"text": f"{text} from file {file}"}

    with sessions(stage, harness(stage, [stage.skill("echo", "echo/with_file.py", FILE_SCHEMA, TEXT_SCHEMA)])) as sides:
        times = latencies([timed_tool(side, "echo", work) for side in sides], effort.rounds)
        yield compare("Python with a path argument", "Harness", times, "ms", 8)


def native(stage: Stage, effort: Effort) -> Iterator[Row]:
    skill = stage.skill("echo", "echo/echo")
    nono = [*peer("with_nono.py"), str(skill.folder), str(skill.program)]
    with sessions(stage, harness(stage, [skill])) as sides, start(stage, nono) as library:
        pipes = Pipes(library.process)

        def under_nono(number: int) -> float:
            arguments, expected = echo(number)
            elapsed, output = exchange(pipes, json.dumps(arguments).encode() + b"\n")[1].split(b" ", 1)
            check(json.loads(output), expected)
            return float(elapsed)

        ours, theirs, with_nono = latencies([*echoes(sides), under_nono], effort.rounds)
    yield compare("Native, a fresh process", "Harness", [ours, theirs], "ms", 5)
    yield compare("Native, a fresh process", "nono-py, as a library", [ours, with_nono], "ms", 2)


def node(stage: Stage, effort: Effort) -> Iterator[Row]:
    stage.skill("handler", "echo/handler.cjs", protocol="handler")
    with sessions(stage, harness(stage, [stage.skill("echo", "echo/echo.cjs")])) as sides:
        timed = [timed_tool(sides[0], "handler"), *echoes(sides)]
        handler, stdio, theirs = latencies(timed, effort.rounds // 2, interval=1 / 20)
        yield compare("Node handler, a fresh process, 20 calls/s", "Harness", [handler, theirs], "ms", 10)
        yield compare("Node stdio, a fresh process, 20 calls/s", "Harness", [stdio, theirs], "ms", 5)
        rates = throughputs([pipelined(side, "echo") for side in sides], effort.seconds)
        yield compare(f"Node stdio, a fresh process, {IN_FLIGHT} in flight", "Harness", rates, "calls/s", 1.15)


def beside_in_process(stage: Stage, effort: Effort, script: str) -> list[float]:
    with sessions(stage, peer(script)) as sides:
        return latencies(echoes(sides), effort.rounds * QUICK_ROUNDS)


def python_reuse(stage: Stage, effort: Effort) -> Iterator[Row]:
    stage.skill("echo", "echo/handler.py", protocol="handler", reuse=True)
    times = beside_in_process(stage, effort, "in_process.py")
    yield compare("Python with `reuse`", "Python MCP SDK, in process", times, "ms", 3)


def node_reuse(stage: Stage, effort: Effort) -> Iterator[Row]:
    stage.skill("echo", "echo/handler.cjs", protocol="handler", reuse=True)
    times = beside_in_process(stage, effort, "in_process.mjs")
    yield compare("Node with `reuse`", "@modelcontextprotocol/server, in process", times, "ms", 1)


def wasm(stage: Stage, effort: Effort) -> Iterator[Row]:
    stage.skill("echo", "echo/echo.wasm")
    times = beside_in_process(stage, effort, "in_process.mjs")
    yield compare("WebAssembly, a fresh instance", "@modelcontextprotocol/server, in process", times, "ms", 1)


def http(stage: Stage, effort: Effort) -> Iterator[Row]:
    stage.skill("echo", "echo/handler.py", protocol="handler", reuse=True)
    token = stage.token("bench")
    with start(stage, our_stdio(stage)) as local, start(stage, our_http(stage)) as remote:
        connection = Http(remote.port())
        caller = Caller(connection.port, token).initialize(connection)

        def invoke(number: int) -> float:
            arguments, expected = echo(number)
            elapsed, reply = exchange(connection, caller.invoke("echo", arguments))
            check(json.loads(reply).get("result", reply), expected)
            return elapsed

        timed = [timed_tool(local.session(), "echo"), invoke, timed_tool(connection, "echo", wrap=caller.mcp)]
        stdio, *times = latencies(timed, effort.rounds * QUICK_ROUNDS)
        connection.close()
    for route, elapsed in zip(("`invoke`", "`/mcp`"), times):
        row, extra = compare(f"HTTP, {route}", "The same on stdio", [elapsed, stdio], "ms", 0), elapsed - stdio
        target = f"at most +{MOST_HTTP_EXTRA_MS} ms"
        yield replace(row, result=f"{extra:+.3f} ms", target=target, holds=extra <= MOST_HTTP_EXTRA_MS)


def first_list(stage: Stage, effort: Effort) -> Iterator[Row]:
    names = {stage.skill(f"skill-{number}", "echo/echo.py").name for number in range(500)}

    def measure(command: list[str], expected: set[str]) -> tuple[float, float]:
        started = time.perf_counter()
        with start(stage, command) as server:
            tools = server.session().ask("tools/list", {})["tools"]
            elapsed = (time.perf_counter() - started) * 1000
            check(expected - {tool["name"] for tool in tools}, set())
            return elapsed, processes.tree_mebibytes(server.process.pid)

    sides = [([*our_stdio(stage), "--max-tools", "1000"], names), (peer("one_tool.mjs"), {"echo"})]
    samples = [[measure(*side) for side in sides] for _ in range(max(3, effort.rounds // 20))]
    for index, (what, unit, target) in enumerate([("time", "ms", 10), ("memory", "MiB", 3)]):
        figures = [statistics.median(sample[side][index] for sample in samples) for side in (0, 1)]
        case = f"Start to first `tools/list`, 500 skills: {what}"
        yield compare(case, "TypeScript SDK, one tool", figures, unit, target)
