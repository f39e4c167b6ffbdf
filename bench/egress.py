"""Connections from a cell, beside the same client with no sandbox.

The server is on loopback, so nothing hides the cost. Each connection looks up its host, sends one HTTP request and
reads the answer. Both sides get the name from an /etc/hosts of their own, and in the cell its requests are checked.
"""

from __future__ import annotations

import json
import statistics
import subprocess
from typing import Iterator

from measure import Effort, Row, compare, turns
from stage import BENCH, Stage, program

MOST_ADDED_MS = 0.3
BULK_BYTES = 1 << 30
NAME = "wire.test"


def rows(stage: Stage, effort: Effort) -> Iterator[Row]:
    skill = stage.skill("wire", "wire/client.py", {"type": "object"}, {"type": "number"}, timeoutMs=120_000)
    (stage.folder / "hosts").write_text(f"127.0.0.1 {NAME}\n")
    with_name = [program("bwrap"), "--dev-bind", "/", "/", "--ro-bind", str(stage.folder / "hosts"), "/etc/hosts"]
    with subprocess.Popen([program("python3"), str(BENCH / "wire/server.py")], stdout=subprocess.PIPE) as server:
        assert server.stdout
        port = int(server.stdout.readline())
        grants = f"--allow-net={NAME}:{port},127.0.0.1:{port}"
        commands = [[*with_name, stage.skillcell, "run", str(skill.folder), grants], [*with_name, *skill.command()]]

        def medians(host: str, way: str, size: int, count: int) -> list[float]:
            request = json.dumps({"host": host, "port": port, "way": way, "size": size, "count": count}).encode()
            times: list[list[float]] = [[], []]
            for side in turns(2, 5):
                times[side].append(json.loads(stage.run(commands[side], request))["result"])
            return [statistics.median(side) for side in times]

        try:
            for host, how in [("127.0.0.1", "an address"), (NAME, "a name")]:
                ours, direct = medians(host, "down", 0, effort.rounds)
                figures = (
                    f"{ours:.3f} ms",
                    f"{direct:.3f} ms",
                    f"{ours - direct:+.3f} ms",
                    f"under +{MOST_ADDED_MS} ms",
                )
                yield Row(f"A new connection to {how}", "No sandbox", *figures, ours - direct < MOST_ADDED_MS)
            for way in ["down", "up"]:
                yield compare(f"1 GiB {way}", "No sandbox", medians(NAME, way, BULK_BYTES, 1), "ms", 0.5)
        finally:
            server.kill()
