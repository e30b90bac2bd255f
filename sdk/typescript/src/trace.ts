// The caller's OpenTelemetry span, as W3C Trace Context. Copies of its API find each other by these symbols, so nothing is imported.
const api = Symbol.for("opentelemetry.js.api.1");
const spanKey = Symbol.for("OpenTelemetry Context Key SPAN");

interface Span {
  spanContext(): { traceId: string; spanId: string; traceFlags: number };
}

interface Registered {
  context?: { active(): { getValue(key: symbol): Span | undefined } };
}

export function traceHeaders(): Record<string, string> {
  const registered = (globalThis as { [api]?: Registered })[api];
  const span = registered?.context?.active().getValue(spanKey)?.spanContext();
  if (!span) return {};
  const flags = (span.traceFlags & 0xff).toString(16).padStart(2, "0");
  const traceparent = `00-${span.traceId}-${span.spanId}-${flags}`.toLowerCase();
  return /^00-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-/.test(traceparent) ? { traceparent } : {};
}
