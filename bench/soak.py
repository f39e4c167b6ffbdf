#!/usr/bin/env python3
"""Makes many mixed calls to `serve` and `mcp`, while their worker processes are killed and clients disconnect.

Exits 1 unless each call gets one right answer or a named error, the audit logs agree, and resources stay flat.
The seed fixes the calls, but not which process a kill hits.
"""

from __future__ import annotations

import argparse
import json
import os
import select
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Iterator

import processes
from clients import Caller, Http
from servers import Server, our_http, our_stdio, start
from soak_calls import FILES, Answer, Call, Local, Remote, add_skills
from stage import Stage, add_program_option, program_under_test

THREADS, CALLERS, PHASES = 8, 3, 10
KILL_CHANCE, LEAVE_CHANCE = 0.005, 0.02
# How a call may end when a kill hits it.
CASUALTIES = {"EXECUTION_FAILED", "SERVICE_UNAVAILABLE"}
# Pools of cells and threads breathe, so a figure may pass its early peak by a tenth and this much.
SLACK = {"own MiB": 4, "all MiB": 32, "descriptors": 32, "threads": 8, "mounts": 200, "processes": 8}


@dataclass
class Gateway:
    name: str
    stage: Stage
    server: Server
    # Appending to a list is safe from any thread.
    answers: list[tuple[str, str]] = field(default_factory=list)
    samples: list[dict[str, float]] = field(default_factory=list)
    events: list[str] = field(default_factory=list)

    def kill_worker(self, random: Random) -> None:
        root = self.server.process.pid
        with suppress(IndexError, ProcessLookupError):
            pid = random.choice(processes.tree(root)[1:])
            handle = os.pidfd_open(pid)
            try:
                # Checked after opening, in case the number has passed to a stranger.
                if processes.descends_from(pid, root):
                    signal.pidfd_send_signal(handle, signal.SIGKILL)
                    self.events.append("kills")
            finally:
                os.close(handle)

    def sample(self) -> None:
        root = self.server.process.pid
        tree = processes.tree(root)
        # The processes of one cell list the same mounts, by the same ids.
        mounts = {line.split()[0] for pid in tree for line in processes.read(pid, "mountinfo").splitlines()}
        figures = {
            "own MiB": processes.mebibytes(root, "RssAnon"),
            "all MiB": processes.tree_mebibytes(root),
            "descriptors": sum(processes.count_entries(pid, "fd") for pid in tree),
            "threads": sum(processes.count_entries(pid, "task") for pid in tree),
            "mounts": len(mounts),
            "processes": len(tree),
        }
        self.samples.append(figures)

    def growth(self) -> Iterator[str]:
        for name, slack in SLACK.items():
            figures = [sample[name] for sample in self.samples]
            print(f"| {self.name} | {name} |", *(f"{figure:.0f} |" for figure in figures))
            early, late = max(figures[: PHASES // 2]), min(figures[-2:])
            if late > early * 1.1 + slack:
                yield f"{name} grew from {early:.0f} to {late:.0f}"

    def stop(self) -> Iterator[str]:
        workers = []
        for pid in processes.tree(self.server.process.pid)[1:]:
            with suppress(ProcessLookupError):
                workers.append(os.pidfd_open(pid))
        self.server.process.terminate()
        if status := self.server.process.wait(60):
            yield f"it exited with {status}"
        for handle in workers:
            watcher = select.poll()
            watcher.register(handle, select.POLLIN)
            if not watcher.poll(10_000):
                yield "a worker outlived it"
            os.close(handle)

    def audit(self) -> Iterator[str]:
        lines = [json.loads(line) for log in self.stage.state.glob("audit*.jsonl") for line in log.open()]
        lines = [line for line in lines if line["event"] == "end"]
        recorded, events = {line["callId"]: line["outcome"] for line in lines}, Counter(self.events)
        if len(recorded) < len(lines) or len(dict(self.answers)) < len(self.answers):
            yield "two calls share an id"
        for call_id, outcome in self.answers:
            if recorded.get(call_id) != outcome:
                yield f"call {call_id} ended with {outcome}, but the audit log has {recorded.get(call_id)}"
        # A call whose client left may not have started.
        if len(lines) > len(self.answers) + events["left"]:
            yield f"the audit log has {len(lines)} lines for {len(self.answers) + events['left']} calls"
        # Most kills hit an idle worker, and a few hit one that several calls depend on.
        if events["casualties"] > events["kills"] + THREADS:
            yield f"{events['casualties']} calls failed for {events['kills']} kills"


@dataclass
class Soak:
    seed: int
    http: Gateway
    stdio: Gateway
    callers: list[Caller]
    local: Local
    problems: list[str] = field(default_factory=list)

    def make_calls(self, numbers: range) -> None:
        remote = Remote(self.callers[0].port)
        for number in numbers:
            self.make_call(remote, number)
        remote.connection.close()

    def make_call(self, remote: Remote, number: int) -> None:
        random = Random(f"{self.seed} {number}")
        route, rank = random.choice(["invoke", "/mcp", "stdio"]), random.randrange(CALLERS)
        gateway, caller = self.stdio if route == "stdio" else self.http, self.callers[rank]
        call = Call.draw(random, "local" if route == "stdio" else f"caller-{rank}", number)
        leave_after = random.uniform(0, 0.005) if random.random() < LEAVE_CHANCE else None
        if random.random() < KILL_CHANCE:
            gateway.kill_worker(random)
        if route == "stdio":
            answer = self.local.call(call, leave_after)
        else:
            answer = remote.call(caller, call, route == "/mcp", leave_after)
        if answer is None:
            gateway.events.append("left")
            return
        gateway.answers.append((answer.call_id, answer.outcome))
        is_right = judge(call, answer, gateway)
        if name := call.arguments.get("out"):
            written = self.local.take_file(name) if route == "stdio" else remote.take_file(caller, name)
            is_right &= written == (call.text if answer.outcome == "OK" else None)
        if not is_right:
            self.problems.append(f"call {number} on {route}: {call} got {answer}")


def judge(call: Call, answer: Answer, gateway: Gateway) -> bool:
    if answer.outcome == call.outcome:
        gateway.events.append("as expected")
        return answer.outcome != "OK" or answer.value == {"text": call.text}
    gateway.events.append("casualties")
    # A skill that exits by itself was not killed.
    return answer.outcome in CASUALTIES and "exitCode" not in answer.value.get("details", {})


def soak(http: Gateway, stdio: Gateway, tokens: list[str], options: argparse.Namespace) -> list[str]:
    with closing(Http(http.server.port())) as connection:
        callers = [Caller(connection.port, token).initialize(connection) for token in tokens]
        for name, contents in FILES.items():
            (stdio.stage.workspace / name).write_text(contents)
            for caller in callers:
                connection.exchange(caller.encode("PUT", f"/v1/files/{name}", contents.encode()))
    run = Soak(options.seed, http, stdio, callers, Local(stdio.stage, stdio.server.session()))
    listener = threading.Thread(target=run.local.listen, daemon=True)
    listener.start()
    started = time.monotonic()
    with ThreadPoolExecutor(THREADS) as pool:
        for phase in range(PHASES):
            first, end = (options.calls * step // PHASES for step in (phase, phase + 1))
            list(pool.map(run.make_calls, (range(first + thread, end, THREADS) for thread in range(THREADS))))
            # For abandoned calls to end, and cells to be renewed.
            time.sleep(1)
            http.sample()
            stdio.sample()
            print(f"{end} calls, {len(run.problems)} wrong, {time.monotonic() - started:.0f} s", file=sys.stderr)

    print("| Gateway | After each tenth |", *(f"{phase + 1} |" for phase in range(PHASES)))
    print("|---" * (PHASES + 2) + "|")
    for gateway in (http, stdio):
        found = [*gateway.growth(), *gateway.stop(), *gateway.audit()]
        run.problems += [f"{gateway.name}: {problem}" for problem in found]
    listener.join()
    for gateway in (http, stdio):
        print(
            f"\n{gateway.name}:", ", ".join(f"{count} {name}" for name, count in Counter(gateway.events).most_common())
        )
    return run.problems + [f"mcp: a second or unknown reply: {stray}" for stray in run.local.strays]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    add_program_option(parser)
    options = parser.parse_args()
    if options.calls < 100:
        parser.error("--calls is at least 100")
    skillcell = program_under_test(options.skillcell)
    with tempfile.TemporaryDirectory() as folder:
        remote, local = (Stage(skillcell, Path(folder).resolve() / name) for name in ("serve", "mcp"))
        add_skills(remote)
        add_skills(local)
        tokens = [remote.token(f"caller-{rank}") for rank in range(CALLERS)]
        with start(remote, our_http(remote)) as http, start(local, our_stdio(local)) as stdio:
            problems = soak(Gateway("serve", remote, http), Gateway("mcp", local, stdio), tokens, options)
    for problem in problems[:20]:
        print(f"{problem:.1000}", file=sys.stderr)
    sys.exit(f"problems: {len(problems)}" if problems else 0)


if __name__ == "__main__":
    main()
