// Runs a command in a span of OpenTelemetry's, for e2e/python/test_traces.py. It prints the span's ids, and what the command got with and without it.
import { trace } from "@opentelemetry/api";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { Sandbox } from "hutch";

new NodeTracerProvider().register();
const sb = await Sandbox.connect(process.argv[2]);
const show = async () => (await sb.exec("printf %s ${TRACEPARENT-none}")).stdout;
await trace.getTracer("test").startActiveSpan("work", async (span) => {
  console.log(span.spanContext().traceId, span.spanContext().spanId, await show());
});
console.log(await show());
