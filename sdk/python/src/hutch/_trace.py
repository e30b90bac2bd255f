"""The caller's OpenTelemetry span, as W3C Trace Context."""

from __future__ import annotations

import sys


def trace_headers() -> list[tuple[str, str]]:
    """It imports nothing: a program that has not loaded OpenTelemetry has no span."""
    current = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if current is None or not (span := current().get_span_context()).is_valid:
        return []
    return [("traceparent", f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}")]
