"""Every command, through a skill's whole life. One that fails ends the run."""

from __future__ import annotations

import json
import re
import time
from typing import Iterator

import sized
from measure import Effort, Row, check, timed_tool
from servers import start
from sized import Sized, Timings
from stage import Stage


def timed(world: Sized, line: str, *more: str, data: bytes = b"") -> tuple[str, float]:
    """The row is named by `line`, which is the start of the command."""
    started = time.perf_counter()
    world.do(*line.split(), *more, data=data)
    return f"`{line}`", (time.perf_counter() - started) * 1000


def fill_audit_log(world: Sized) -> None:
    folder = world.stage.skill("quick", "echo/handler.py", protocol="handler", reuse=True).folder
    with start(world.stage, [world.stage.skillcell, "mcp", str(folder)]) as server:
        call = timed_tool(server.session(), "quick")
        for number in range(100 * world.size):
            call(number)


def authoring(world: Sized, number: int) -> Timings:
    wide = str(world.wide)
    yield timed(world, "init", f"new-{number}")
    for line in ("validate", "lint", "inspect", "test", "test --fuzz-input"):
        yield timed(world, line, wide)
    yield timed(world, "diff", wide, wide)
    package = str(world.stage.folder / f"{number}.tar.gz")
    yield timed(world, "pack", wide, "--out", package)
    yield timed(world, "verify", package)


def releasing(world: Sized, number: int) -> Timings:
    manifest, registry = world.wide / "skill.yaml", ["--registry", str(world.stage.folder / "registry")]
    for patch, line in enumerate(("install", "update")):
        version = f"1.{number}.{patch}"
        manifest.write_text(re.sub('version: ".*"', f'version: "{version}"', manifest.read_text()))
        yield timed(world, "publish --skip-tests", str(world.wide), *registry)
        yield timed(world, line, "wide", *registry)
        yield timed(world, "deploy", f"wide@{version}")
    yield timed(world, "rollback", "wide")


def using(world: Sized, number: int) -> Timings:
    given = world.input(number)
    data = json.dumps(given).encode()
    check(json.loads(world.do("run", "wide", data=data))["result"], given)
    for line in ("run", "run --dry-run"):
        yield timed(world, line, "wide", data=data)
    yield timed(world, "slash", f"/wide {json.dumps(given)}")
    yield timed(world, "exec", "wide", "echo.py", data=data)
    yield timed(world, "show", "wide")
    yield timed(world, "grant", "wide", "--allow-env", "TZ", "--yes")
    yield timed(world, "revoke", "wide")
    for _ in range(3):
        yield timed(world, "search", "echo")
    yield timed(world, "secret set", "KEY", data=b"a value")
    yield timed(world, "token create", f"caller-{number}")
    for line in ("list", "audit", "audit --verify", "lint --installed --rule missing-owners=off", "doctor"):
        yield timed(world, line)
    for line in ("secret list", "token list", "trust list", "registry list", "completions bash", "connect claude"):
        yield timed(world, line)
    yield timed(world, "connect claude --remove")
    yield timed(world, "secret remove", "KEY")
    yield timed(world, "token revoke", f"caller-{number}")
    yield timed(world, "uninstall", "wide")


def in_project(world: Sized, rounds: int) -> Timings:
    folders = [world.stage.skill(f"member-{number}", "echo/echo.sh").folder for number in range(3 * world.size)]
    (world.stage.workspace / "skills.yaml").write_text(json.dumps({"skills": {it.name: str(it) for it in folders}}))
    yield "`install`, a new project", timed(world, "install --yes")[1]
    for number in range(rounds):
        yield "`install --locked`, a project", timed(world, "install --locked --yes")[1]
        for folder in folders:
            (folder / "notes.txt").write_text(str(number))
        yield "`update`, a project of changed skills", timed(world, "update --yes")[1]
        yield "`run`, in a project", timed(world, "run member-0", data=b'{"text": "hello"}')[1]


def timings(world: Sized, rounds: int) -> Timings:
    fill_audit_log(world)
    for number in range(rounds):
        for part in (authoring, releasing, using):
            yield from part(world, number)
    yield from in_project(world, rounds)


def rows(stage: Stage, effort: Effort) -> Iterator[Row]:
    return sized.rows(stage, effort, timings)
