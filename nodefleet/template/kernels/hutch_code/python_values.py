"""The forms that Python's values have beyond IPython's: JSON, and tables or else columns and charts."""

import contextlib
import datetime
import itertools
import json
import math
import sys
from collections.abc import Iterator
from typing import Any

from . import forms

JSON_VALUES = 100_000
TABLE_ROWS = 1000
COLUMN_VALUES = 1_000_000


def _plain(value: Any, seen: Iterator[int]) -> Any:
    if next(seen) > JSON_VALUES:
        raise ValueError
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {_plain(key, seen): _plain(item, seen) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, seen) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic | numpy.ndarray):
        return _plain(value.tolist() if value.size <= JSON_VALUES else ..., seen)
    raise TypeError


def _table(frame: Any) -> dict[str, Any]:
    head = (frame.to_frame() if frame.ndim == 1 else frame).head(TABLE_ROWS)
    # An index that only numbers the rows is no column.
    if any(name is not None for name in head.index.names) or head.index.dtype.kind != "i":
        head = head.reset_index(allow_duplicates=True)
    columns = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in head.columns]
    rows = head.to_json(orient="values", date_format="iso", double_precision=15, default_handler=str)
    return {"columns": columns, "rows": rows, "total_rows": len(frame)}


def _entry(value: Any) -> Any:
    try:
        return _plain(value, itertools.count())
    except (TypeError, ValueError):
        return str(value)


def _columns(frame: Any) -> str:
    if frame.size > COLUMN_VALUES:
        raise ValueError
    columns = {
        str(name): [None if absent else _entry(value) for value, absent in zip(column, column.isna(), strict=True)]
        for name, column in frame.items()
    }
    return json.dumps(columns, ensure_ascii=False)


def own_forms(value: Any, more: bool) -> dict[str, Any]:
    # A value that has no such form still has its text.
    with contextlib.suppress(Exception):
        if isinstance(value, dict | list):
            return {forms.JSON: json.dumps(_plain(value, itertools.count()), ensure_ascii=False)}
        if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame | pandas.Series):
            if not more:
                return {forms.TABLE: _table(value)}
            if value.ndim == 2:
                return {forms.COLUMNS: _columns(value)}
        if more and (figures := sys.modules.get("matplotlib.figure")) and isinstance(value, figures.Figure):
            from .charts import chart_of  # It imports matplotlib.

            if chart := chart_of(value):
                return {forms.CHART: json.dumps(chart, ensure_ascii=False, allow_nan=False)}
    return {}


def fit(bundle: dict[str, Any], most: int) -> dict[str, Any]:
    """Keeps a form that nobody can be sent from being copied to the supervisor."""
    kept, dropped = {}, 0
    for kind, value in bundle.items():
        size = len(value) if isinstance(value, str | bytes) else len(value["rows"]) if kind == forms.TABLE else 0
        if size <= most:
            kept[kind] = value
        elif kind == "text/plain":
            kept[kind], dropped = value[:most], dropped + size - most
        else:
            dropped += size
    return {**kept, forms.DROPPED: dropped} if dropped else kept
