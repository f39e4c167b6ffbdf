"""Decodes the exported spans with OpenTelemetry's own definitions."""

from __future__ import annotations

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from world import World, eventually, fetch

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{CALLER}-01"


def attributes(holder: Any) -> dict[str, Any]:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}


class Traces(World):
    def setUp(self) -> None:
        super().setUp()
        self.requests: list[tuple[str, Any, bytes]] = []
        self.refusals: list[int] = []
        test = self

        class Collector(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = test.refusals.pop() if test.refusals else 200
                test.requests += [(self.path, self.headers, body)] if status == 200 else []
                self.send_response_only(status)
                self.end_headers()

        collector = self.enterContext(HTTPServer(("127.0.0.1", 0), Collector))
        threading.Thread(target=collector.serve_forever, args=[0.05]).start()
        self.addCleanup(collector.shutdown)
        self.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{collector.server_port}/"

    def resources(self) -> list[Any]:
        return [
            part for *_, body in self.requests for part in ExportTraceServiceRequest.FromString(body).resource_spans
        ]

    def spans(self) -> list[Span]:
        return [span for part in self.resources() for scope in part.scope_spans for span in scope.spans]

    def stop(self) -> list[Span]:
        self.server.terminate()
        self.assertEqual(self.server.wait(), 0)
        return self.spans()

    def test_one_trace_runs_from_the_caller_through_a_step_and_a_handler_into_the_skill(self) -> None:
        self.serve(
            OTEL_SERVICE_NAME="tools",
            OTEL_RESOURCE_ATTRIBUTES="service.name=other, team=a%20b",
            OTEL_EXPORTER_OTLP_HEADERS="x-key=Bearer%20k",
        )
        reply = self.invoke("flow", {}, traceparent=PARENT, tracestate="vendor=1")
        report, relay, flow = spans = self.stop()
        self.assertEqual(
            [span.name for span in spans], [f"execute_tool {name}" for name in ("report", "relay", "flow")]
        )
        self.assertEqual([span.parent_span_id for span in spans], [relay.span_id, flow.span_id, bytes.fromhex(CALLER)])
        self.assertEqual({(span.trace_id.hex(), span.trace_state) for span in spans}, {(TRACE, "vendor=1")})
        self.assertEqual([flow.kind, relay.kind], [Span.SPAN_KIND_SERVER, Span.SPAN_KIND_INTERNAL])
        self.assertTrue(
            flow.start_time_unix_nano
            < report.start_time_unix_nano
            < report.end_time_unix_nano
            < flow.end_time_unix_nano
        )
        self.assertIn(f"00-{TRACE}-{report.span_id.hex()}-01", json.dumps(reply["result"]))
        self.assertEqual(
            (reply["meta"]["traceId"], reply["meta"]["callId"]), (TRACE, attributes(flow)["skillcell.call_id"])
        )
        self.assertEqual(
            (attributes(relay)["skillcell.step"], attributes(report)["skillcell.cost_used"]), ("first", 0.25)
        )
        resource = attributes(self.resources()[0].resource)
        self.assertEqual((resource["service.name"], resource["team"]), ("tools", "a b"))
        for path, headers, body in self.requests:
            self.assertEqual(
                (path, headers["x-key"], headers["Content-Type"]), ("/v1/traces", "Bearer k", "application/x-protobuf")
            )
            self.assertNotIn(b"private", body)

    def test_mcp_jobs_and_failures_reach_a_collector_that_was_busy(self) -> None:
        self.refusals = [503]
        self.serve(OTEL_BSP_SCHEDULE_DELAY="20")
        parameters = {"name": "report", "arguments": {"text": "pry"}, "_meta": {"traceparent": PARENT}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}
        other = PARENT.replace("4bf9", "aaaa")
        fetch(
            f"http://{self.address}/mcp",
            message,
            {"Accept": "application/json, text/event-stream", "traceparent": other},
        )
        [denied] = eventually(self.spans)
        self.assertEqual((denied.trace_id.hex(), denied.status.code), (TRACE, Status.STATUS_CODE_ERROR))
        self.assertEqual(attributes(denied)["error.type"], "PERMISSION_DENIED")
        self.assertEqual(attributes(denied.events[0]), {"kind": "read", "target": str(self.root / "work/canary")})
        self.invoke("report", {"text": "fail"}, traceparent=other, Prefer="respond-async")
        job = eventually(lambda: self.spans()[1:])[0]
        self.assertEqual((job.trace_id.hex()[:4], job.status.message), ("aaaa", "EXECUTION_FAILED"))
        self.assertFalse(any(b"private" in body for *_, body in self.requests))

    def test_sampling_follows_the_caller_and_else_the_ratio(self) -> None:
        self.serve(OTEL_TRACES_SAMPLER="parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG="0.5")
        unsampled = self.invoke("report", {"text": ""}, traceparent=PARENT[:-1] + "0")
        self.assertRegex(unsampled["result"]["parent"], f"^00-{TRACE}-.*-00$")
        traces = [self.invoke("absent", {})["meta"]["traceId"] for _ in range(64)]
        self.assertEqual([span.trace_id.hex() for span in self.stop()], [it for it in traces if it[-14] < "8"])

    def test_run_exports_before_it_ends(self) -> None:
        reply = json.loads(self.skillcell("run", "../skills/report", "--text", "a", TRACEPARENT=PARENT))
        [span] = self.spans()
        self.assertEqual(span.parent_span_id.hex(), CALLER)
        self.assertEqual(reply["result"]["parent"], f"00-{TRACE}-{span.span_id.hex()}-01")
        self.skillcell("run", "../skills/report", "--text", "a", OTEL_SDK_DISABLED="true")
        self.assertEqual(len(self.spans()), 1)
