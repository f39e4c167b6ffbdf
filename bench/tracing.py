"""What exporting spans adds to the quickest served call."""

from __future__ import annotations

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Iterator

from measure import Effort, Row, latencies, timed_tool
from servers import our_stdio, start
from stage import Stage


class Collector(BaseHTTPRequestHandler):
    received = threading.Event()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()
        self.received.set()


def rows(stage: Stage, effort: Effort) -> Iterator[Row]:
    stage.skill("echo", "echo/handler.py", protocol="handler", reuse=True)
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = f"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:{collector.server_port}"
        exporting = ["env", "OTEL_SDK_DISABLED=false", endpoint, *our_stdio(stage)]
        with start(stage, exporting) as traced, start(stage, our_stdio(stage)) as plain:
            ours, theirs = latencies(
                [timed_tool(side.session(), "echo") for side in (traced, plain)], effort.rounds * 10
            )
        collector.shutdown()
    figures = (f"{ours:.3f} ms", f"{theirs:.3f} ms", f"{ours - theirs:+.3f} ms")
    yield Row(
        "A reused Python handler, with every span exported", "With none", *figures, "", Collector.received.is_set()
    )
