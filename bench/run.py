#!/usr/bin/env python3
"""Times skillcell beside its peers, in the same run. Exits 1 if a target is missed.

On Debian it needs cargo, npm and these packages: gcc libc6-dev clang lld wasi-libc libclang-rt-14-dev-wasm32 python3
python3-venv python3-pip nodejs bubblewrap time.
It installs the other peers under target/bench-peers.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Callable, Iterator

import egress
import every_command
import every_route
import features
import fuzzing
import growth
import installed
import levels
import managing
import mix
import one_call
import served
import tracing
import workflows
from measure import Effort, Row
from stage import Stage, add_program_option, program_under_test

CASES: dict[str, Callable[[Stage, Effort], Iterator[Row]]] = {
    "run": one_call.rows,
    "run-growth": growth.of_run,
    "installed": installed.rows,
    "managing": managing.rows,
    "python": served.python,
    "numpy": served.numpy,
    "path": served.path,
    "native": served.native,
    "node": served.node,
    "mix": mix.rows,
    "python-reuse": served.python_reuse,
    "node-reuse": served.node_reuse,
    "wasm": served.wasm,
    "start": served.first_list,
    "http": served.http,
    "served-growth": growth.of_served,
    "workflows": workflows.rows,
    "egress": egress.rows,
    "landlock": levels.rows,
    "tracing": tracing.rows,
    "features": features.rows,
    "fuzzing": fuzzing.rows,
    "commands": every_command.rows,
    "routes": every_route.rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=500, help="about how many calls a median is of (500)")
    parser.add_argument("--seconds", type=float, default=10, help="about how long a rate is counted for (10)")
    add_program_option(parser)
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"no case is called {unknown[0]}; choose from {', '.join(CASES)}")
    if options.rounds < 1 or options.seconds < 1:
        parser.error("--rounds and --seconds are at least 1")
    skillcell, missed = program_under_test(options.skillcell), 0
    print("| Case | Peer | skillcell | The peer | Result | Target |\n|---|---|---|---|---|---|")
    for name in options.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            for row in CASES[name](Stage(skillcell, Path(folder).resolve()), Effort(options.rounds, options.seconds)):
                target = row.target if row.holds else f"{row.target}: **missed**"
                print(f"| {row.case} | {row.peer} | {row.ours} | {row.theirs} | {row.result} | {target} |", flush=True)
                missed += not row.holds
    sys.exit(f"targets missed: {missed}" if missed else 0)


if __name__ == "__main__":
    main()
