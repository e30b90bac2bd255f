"""Reads a box plot back from its lines, as matplotlib keeps none of its statistics."""

from typing import Any

import numpy
from matplotlib.path import Path

# Its place along the axis that it stands on, and its numbers.
Box = tuple[float, dict[str, Any]]


def boxes_of(axes: Any) -> tuple[bool, list[Box]] | None:
    """Returns whether the boxes lie across, and the boxes, if the axes have a box plot."""
    paths = [patch.get_path() for patch in axes.patches]
    outlines = [path.vertices if path.codes is None else path.vertices[path.codes != Path.CLOSEPOLY] for path in paths]
    strokes, fliers = [], []
    for line in axes.lines:
        points = line.get_xydata()
        if line.get_linestyle() == "None":
            # That is the marker of a mean.
            if line.get_marker() != "^":
                fliers.append(points)
        elif len(points) == 2:
            strokes.append(points)
        elif len(points) in (5, 11) and (points[0] == points[-1]).all():  # Plain, or notched.
            outlines.append(points)
        else:
            return None
    for across in (False, True):
        order = slice(None, None, -1 if across else 1)
        turned = [[points[:, order] for points in group] for group in (outlines, strokes, fliers)]
        boxes = [box for outline in turned[0] if (box := _box(outline, turned[1], turned[2]))]
        if boxes and len(boxes) == sum(bool(numpy.isfinite(outline).all()) for outline in outlines):
            return across, boxes
    return None


def _box(outline: Any, strokes: list[Any], fliers: list[Any]) -> Box | None:
    """Takes points as a place and a value."""
    (left, low), (right, high) = outline.min(axis=0), outline.max(axis=0)
    place = (left + right) / 2

    def centred(points: Any) -> bool:
        return len(points) > 0 and bool(abs(points[:, 0].mean() - place) <= abs(right - left) * 1e-6)

    own = [stroke for stroke in strokes if centred(stroke)]
    whiskers = [stroke[:, 1] for stroke in own if stroke[0, 0] == stroke[1, 0]]
    rungs = [stroke for stroke in own if stroke[0, 0] != stroke[1, 0]]
    if len(whiskers) != 2 or not rungs or not low <= whiskers[0][0] <= whiskers[1][0] <= high:
        return None
    # The caps, if there are any, are drawn before the median, and a mean's line after it.
    (first, least), (third, most) = whiskers
    median = rungs[2 if len(rungs) > 2 else 0][0, 1]
    numbers = {"min": least, "first_quartile": first, "median": median, "third_quartile": third, "max": most}
    outliers = [_tidy(value) for points in fliers if centred(points) for value in points[:, 1]]
    return float(place), {**{name: _tidy(value) for name, value in numbers.items()}, "outliers": outliers}


def _tidy(value: float) -> float:
    return float(f"{value:.12g}")
