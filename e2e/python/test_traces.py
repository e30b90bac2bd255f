"""A call in an OpenTelemetry span gives one trace, down to the guest. e2e/survival has the Go SDK and the CLI."""

import asyncio
import contextvars
import http.server
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from hutch_dev import running
from node_tests import TESTS
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

from hutch import AsyncSandbox, Sandbox

SHOW = "printf %s ${TRACEPARENT-none}"


class Collector(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        batch = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        for of in batch.resource_spans:
            (service,) = (a.value.string_value for a in of.resource.attributes if a.key == "service.name")
            for span in of.scope_spans[0].spans:
                self.server.spans[span.span_id.hex()] = (span.trace_id.hex(), span.parent_span_id.hex(), service)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def in_a_span(call):
    with TracerProvider().get_tracer("test").start_as_current_span("work") as span:
        context = span.get_span_context()
        return [f"{context.trace_id:032x}", f"{context.span_id:016x}", call()]


def test_each_sdk_gives_a_connected_trace(dev):
    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as collector:
        collector.spans = spans = {}
        threading.Thread(target=collector.serve_forever, args=(0.02,), daemon=True).start()
        # It sends its last spans as it stops.
        with running("--otlp-endpoint", f"http://127.0.0.1:{collector.server_port}", "--pool-size", "0") as traced:
            sb = Sandbox.create(url=traced.url, api_key=traced.key)

            async def on_asyncio():
                return (await (await AsyncSandbox.connect(sb.id, url=traced.url, api_key=traced.key)).exec(SHOW)).stdout

            env = os.environ | {"HUTCH_URL": traced.url, "HUTCH_API_KEY": traced.key}
            *of_node, outside = subprocess.check_output(
                ["node", TESTS / "traced.js", sb.id], env=env, text=True
            ).split()
            calls = [in_a_span(lambda: sb.exec(SHOW).stdout), in_a_span(lambda: in_thread(on_asyncio)), of_node]
            assert outside == sb.exec(SHOW).stdout == "none"
        collector.shutdown()

    for trace, caller, given in calls:
        assert given.startswith(f"00-{trace}-{caller}-0")
        (at,) = (name for name, span in spans.items() if span[::2] == (trace, "hutch-guest"))
        services = []
        while at != caller:
            _, at, service = spans[at]
            services.append(service)
        assert services == ["hutch-guest", "hutch-node", *["hutch-replica"] * 3]


def in_thread(work):
    """Playwright may have a loop running in this one."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(contextvars.copy_context().run, asyncio.run, work()).result()


def test_the_sdk_loads_no_opentelemetry(sb):
    program = f"import hutch, sys; hutch.Sandbox.connect('{sb.id}'); assert 'opentelemetry' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
