"""Jupyter's MIME bundles as the API's results."""

import base64
import binascii
import contextlib
import json
from typing import Any

from .caller import encode

# Hutch's own types. The first three are JSON that is text already, and the last counts what a kernel has left out.
JSON = "application/x-hutch-json"
COLUMNS = "application/x-hutch-columns"
CHART = "application/x-hutch-chart"
TABLE = "application/x-hutch-table"
DROPPED = "application/x-hutch-dropped"

# In the order that they are kept in when not all fit.
_FIELDS = {
    "image/png": "png",
    "image/jpeg": "jpeg",
    "image/svg+xml": "svg",
    "text/plain": "text",
    TABLE: "table",
    JSON: "json",
    "application/json": "json",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
}
# For a cell that asks for more forms. _EXTRA stands for all the types that have no field.
_EXTRA = "application/x-hutch-extra"
_MORE_FIELDS = {
    **_FIELDS,
    "application/pdf": "pdf",
    "application/javascript": "javascript",
    CHART: "chart",
    COLUMNS: "columns",
    _EXTRA: "extra",
}


def _convert(kind: str, value: Any) -> Any:
    if kind in ("application/json", _EXTRA):
        return json.dumps(value, allow_nan=False)
    if kind == TABLE:
        columns = [str(column) for column in value["columns"]]
        return {"columns": columns, "rows": _convert(JSON, value["rows"]), "totalRows": int(value["total_rows"])}
    if not isinstance(value, str):
        raise TypeError
    if kind in ("image/png", "image/jpeg", "application/pdf"):
        return base64.b64encode(base64.b64decode(value)).decode()
    if kind == JSON:
        json.loads(value)
    return value


def forms(bundle: dict[str, Any], more: bool) -> list[tuple[str, Any, int]]:
    """Returns each field that the bundle has, with its value and its size. A cell can put anything in a bundle."""
    found = {}
    if more and (extra := {kind: bundle[kind] for kind in bundle if kind not in _MORE_FIELDS and kind != DROPPED}):
        bundle = {**bundle, _EXTRA: extra}
    for kind, field in (_MORE_FIELDS if more else _FIELDS).items():
        if kind in bundle:
            with contextlib.suppress(TypeError, ValueError, KeyError, RecursionError, binascii.Error):
                found[field] = _convert(kind, bundle[kind])
    return [(field, value, len(encode({field: value}))) for field, value in found.items()]
