"""What a matplotlib figure plots, as the data that E2B's clients read."""

import contextlib
import datetime
import math
import re
from typing import Any

import numpy
from matplotlib import dates, ticker
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch, Rectangle, Wedge

from .chart_boxes import boxes_of

Chart = dict[str, Any]

# Of one set of axes.
POINTS = 250_000
# As in "Time (s)" and "Time [s]". The brackets of "f(x)" have none.
_UNIT = re.compile(r"(?<=\s\()[^)]*(?=\))|(?<=\[)[^]]*(?=])")


def chart_of(figure: Any) -> Chart | None:
    if not any(axes.has_data() for axes in figure.axes):
        return None
    charts = [_chart_or_unknown(axes) for axes in figure.axes]
    if len(charts) == 1:
        return charts[0]
    return {"type": "superchart", "title": figure._suptitle.get_text() if figure._suptitle else "", "elements": charts}


def _chart_or_unknown(axes: Any) -> Chart:
    chart: Chart = {"type": "unknown", "title": axes.get_title() or None, "elements": []}
    # Axes can hold anything, and the others of a figure still count.
    with contextlib.suppress(Exception):
        chart |= _chart(axes)
    return chart


def _chart(axes: Any) -> Chart:
    drawn = [*axes.lines, *axes.patches, *axes.collections, *axes.images, *axes.tables, *axes.artists]
    if axes.name == "3d":
        return {}
    if _only(drawn, Line2D, PathPatch) and (found := boxes_of(axes)):
        across, boxes = found
        axis = _base(axes, across)
        ticks = _chosen_ticks(axis)
        elements = [{"label": _label_at(axis, ticks, place), **numbers} for place, numbers in boxes]
        return {"type": "box_and_whisker", **_names(axes, across), "elements": elements}
    if _only(drawn, Line2D):
        # A line that spans the axes, as axhline's does, has no points of the data's.
        lines = [line for line in axes.lines if line.get_transform() is axes.transData or not _is_level(line)]
        series = [(_named(line, "_child", "Line"), line.get_xdata(), line.get_ydata()) for line in lines]
        return _points("line", axes, series)
    drawn = [artist for artist in drawn if not (isinstance(artist, Line2D) and _is_level(artist))]
    if _only(drawn, PathCollection):
        return _points("scatter", axes, [(dots.get_label(), *dots.get_offsets().T) for dots in drawn])
    if _only(drawn, Wedge):
        return {"type": "pie", "elements": [_slice(wedge) for wedge in drawn]}
    if _only(drawn, Rectangle):
        return _bars(axes)
    return {}


def _only(artists: list[Any], *kinds: type) -> bool:
    return all(isinstance(artist, kinds) for artist in artists)


def _is_level(line: Any) -> bool:
    ends = line.get_xydata()
    return len(ends) == 2 and bool((ends[0] == ends[1]).any())


def _named(artist: Any, automatic: str, word: str) -> str:
    return re.sub(rf"^{automatic}(?=\d+$)", f"{word} ", str(artist.get_label()))


def _base(axes: Any, across: bool) -> Any:
    """Returns the axis that bars or boxes stand on. A chart calls it x, even if they lie across."""
    return axes.yaxis if across else axes.xaxis


def _names(axes: Any, across: bool = False) -> Chart:
    names: Chart = {}
    for key, axis in (("x", _base(axes, across)), ("y", _base(axes, not across))):
        label = axis.get_label_text()
        unit = _UNIT.search(label)
        names |= {f"{key}_label": label or None, f"{key}_unit": unit[0] or None if unit else None}
    return names


def _value(value: Any) -> float | str | None:
    """Returns None for a gap."""
    if isinstance(value, numpy.datetime64):
        return None if numpy.isnat(value) else str(numpy.datetime_as_string(value, unit="s"))
    if isinstance(value, datetime.date):
        return value.isoformat()
    if value is None or value is numpy.ma.masked:
        return None
    if not isinstance(value, str):
        with contextlib.suppress(TypeError):
            return float(value) if math.isfinite(value) else None
    return str(value)


def _points(kind: str, axes: Any, series: list[tuple[str, Any, Any]]) -> Chart:
    if sum(len(xs) for _, xs, _ in series) > POINTS:
        return {}
    elements = [
        {"label": label, "points": [[_value(x), _value(y)] for x, y in zip(xs, ys, strict=False)]}
        for label, xs, ys in series
    ]
    return {"type": kind, **_names(axes), **_ticks("x", axes.xaxis), **_ticks("y", axes.yaxis), "elements": elements}


def _has_dates(axis: Any) -> bool:
    return isinstance(axis.converter, dates.DateConverter | dates._SwitchableDateConverter)


def _has_categories(axis: Any, ticks: list[float], labels: list[str]) -> bool:
    """Counts ticks at 0, 1, 2 and so on too, if they have been given names."""
    named = ticks and ticks == list(range(len(ticks))) and all(labels) and not {*labels} & {f"{t:g}" for t in ticks}
    return bool(named) or isinstance(axis.get_major_locator(), StrCategoryLocator)


def _ticks(key: str, axis: Any) -> Chart:
    labels = [label.get_text() for label in axis.get_majorticklabels()]
    ticks: list[Any] = [float(tick) for tick in axis.get_majorticklocs()]
    scale = axis.get_scale()
    if key == "x" and (period := getattr(axis.axes, "freq", None)):  # pandas counts a time series' periods.
        from pandas import Period

        scale = "datetime"
        ticks = [Period(ordinal=int(tick), freq=period).to_timestamp().isoformat() for tick in ticks]
    elif _has_dates(axis):
        scale = "datetime"
        ticks = [dates.num2date(tick).isoformat() for tick in ticks]
    elif scale == "linear" and _has_categories(axis, ticks, labels):
        scale = "categorical"
    return {f"{key}_ticks": ticks, f"{key}_tick_labels": labels, f"{key}_scale": scale}


def _label_at(axis: Any, ticks: list[tuple[float, str]], place: float) -> str:
    """Returns the label of the nearest tick if ticks were chosen, as the bars of a group stand around theirs."""
    if ticks:
        return min(ticks, key=lambda tick: abs(tick[0] - place))[1]
    if _has_dates(axis):
        return str(dates.num2date(place).isoformat())
    return f"{round(place, 12):.12g}"


def _chosen_ticks(axis: Any) -> list[tuple[float, str]]:
    if not isinstance(axis.get_major_locator(), StrCategoryLocator | ticker.FixedLocator):
        return []
    places = axis.get_majorticklocs()
    return list(zip(places, map(str, axis.get_major_formatter().format_ticks(places)), strict=True))


def _bars(axes: Any) -> Chart:
    groups = [group for group in axes.containers if isinstance(group, BarContainer)]
    across = any(group.orientation == "horizontal" for group in groups)
    axis = _base(axes, across)
    ticks, elements = _chosen_ticks(axis), []
    for group in groups:
        for i, bar in enumerate(group):
            place = bar.get_y() + bar.get_height() / 2 if across else bar.get_x() + bar.get_width() / 2
            # A group's bars may be shifted further than half way to the next tick.
            label = ticks[i][1] if len(ticks) == len(group) and not _is_on(ticks, place) else None
            elements.append(
                {
                    "label": _label_at(axis, ticks, place) if label is None else label,
                    "group": _named(group, "_container", "Group"),
                    "value": _value(bar.get_width() if across else bar.get_height()),
                }
            )
    return {"type": "bar", **_names(axes, across), "elements": elements} if groups else {}


def _is_on(ticks: list[tuple[float, str]], place: float) -> bool:
    return any(math.isclose(tick, place, abs_tol=1e-9) for tick, _ in ticks)


def _slice(wedge: Any) -> Chart:
    # matplotlib computes the shares in single precision.
    angle = float(f"{abs(wedge.theta2 - wedge.theta1):.6g}")
    return {"label": wedge.get_label(), "angle": angle, "radius": float(wedge.r)}
