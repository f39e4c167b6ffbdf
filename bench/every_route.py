"""Every HTTP route, and every kind of MCP request, on a server that is running. An error ends the run."""

from __future__ import annotations

import json
from contextlib import closing
from typing import Any, Iterator

import sized
from clients import Caller, Http, Pipes, request
from measure import Effort, Row, check, exchange
from servers import start
from sized import Sized, Timings
from stage import Stage

# Each of these is far quicker than a command.
MORE_ROUNDS = 5
PAGES = ["/v1/skills", "/v1/skills/wide", "/v1/skills/wide/permissions", "/v1/slash", "/v1/routes", "/v1/jobs"]
PAGES += ["/v1/files", "/v1/activity", "/openapi.json", "/metrics", "/healthz", "/readyz", "/docs", "/"]


def over_http(world: Sized, connection: Http, caller: Caller, number: int) -> Timings:
    replies: list[bytes] = []

    def timed(route: str, body: object = None, **parts: str) -> tuple[str, float]:
        method, path = route.format(**parts).split()
        data = b"" if body is None else json.dumps(body).encode()
        elapsed, reply = exchange(connection, caller.encode(method, path, data))
        check(reply if connection.status >= 300 else None, None)
        replies.append(reply)
        return f"`{route}`", elapsed

    given = world.input(number)
    yield timed("POST /v1/skills/wide/invoke", given)
    yield timed("POST /v1/slash", {"command": f"/wide {json.dumps(given)}"})
    check([json.loads(reply)["result"] for reply in replies], [given, given])
    yield timed("POST /v1/jobs", {"skill": "wide", "input": given})
    job = json.loads(replies[-1])["id"]
    timed(f"GET /v1/jobs/{job}?wait=30")
    yield timed("GET /v1/jobs/{id}", id=job)
    yield timed("POST /v1/jobs/{id}/cancel", id=job)
    yield timed("POST /v1/intent", {"text": "echo some text", "arguments": {"text": "hello"}})
    yield timed("PUT /v1/files/{path}", [given] * 100, path="new")
    yield timed("GET /v1/files/{path}", path="new")
    yield timed("DELETE /v1/files/{path}", path="new")
    for path in PAGES:
        yield timed(f"GET {path}")


def over_mcp(world: Sized, session: Pipes, number: int) -> Timings:
    def timed(method: str, **params: Any) -> tuple[str, float]:
        elapsed, reply = exchange(session, request(method, params)[1])
        result = json.loads(reply).get("result")
        check(reply if result is None or result.get("isError") else None, None)
        return f"MCP `{params['name'] if method == 'tools/call' else method}`", elapsed

    for method in ("ping", "tools/list", "resources/list", "resources/templates/list", "skills/list"):
        yield timed(method)
    yield timed("skills/get", uri="skill://wide/SKILL.md")
    yield timed("resources/read", uri="skill://wide/SKILL.md")
    yield timed("resources/directory/read", uri="skill://wide/data")
    yield timed("tools/call", name="search_skills", arguments={"query": "echo some text"})
    yield timed("tools/call", name="read_skill", arguments={"skill": "wide"})
    yield timed("tools/call", name="call_skill", arguments={"skill": "wide", "input": world.input(number)})
    yield timed("tools/call", name="run_skill_script", arguments={"skill": "scripted", "script": "echo.py"})


def timings(world: Sized, rounds: int) -> Timings:
    stage, scripted = world.stage, world.stage.skills / "scripted"
    scripted.mkdir()
    (scripted / "SKILL.md").write_text("---\nname: scripted\ndescription: Prints.\n---\nRun echo.py.\n")
    (scripted / "echo.py").write_text(f"print('word ' * {100 * world.size})\n")
    world.do("install", "--yes", str(world.wide), str(scripted))
    token = world.do("token", "create", "bench", "--scope", "audit,metrics").decode().strip()
    with start(stage, [stage.skillcell, "serve", "--listen", "127.0.0.1:0"]) as server:
        caller = Caller(server.port(), token)
        with closing(Http(caller.port)) as connection:
            for number in range(10 * world.size):
                connection.exchange(caller.encode("PUT", f"/v1/files/old/{number}", b"text"))
            for number in range(rounds * MORE_ROUNDS):
                yield from over_http(world, connection, caller, number)
    with start(stage, [stage.skillcell, "mcp", "--max-tools", "5"]) as server:
        session = server.session()
        for number in range(rounds * MORE_ROUNDS):
            yield from over_mcp(world, session, number)


def rows(stage: Stage, effort: Effort) -> Iterator[Row]:
    return sized.rows(stage, effort, timings)
