import e2b_code_interpreter
import pytest
from e2b_code_interpreter import charts
from flavours import NEWEST

once = pytest.mark.skipif(not NEWEST, reason="it doesn't depend on the client's version")


@pytest.fixture(scope="module")
def plot():
    """Returns the chart of the figure that some code draws, with `axes` as a row of that many."""
    with e2b_code_interpreter.Sandbox.create(timeout=900) as sb:
        sb.run_code("import datetime, numpy as np, matplotlib.pyplot as plt; plt.rcParams['figure.dpi'] = 20")

        def chart(code, count=1):
            run = sb.run_code(f"figure, axes = plt.subplots(1, {count})\n{code}\nplt.show()")
            assert run.error is None, run.error.traceback
            [result] = run.results
            assert result.png
            return result.chart

        yield chart


def names(chart):
    return chart.x_label, chart.x_unit, chart.y_label, chart.y_unit


def boxes(chart):
    return [(b.label, b.min, b.first_quartile, b.median, b.third_quartile, b.max, b.outliers) for b in chart.elements]


def test_a_figure_with_every_kind_of_chart(plot):
    whole = plot(
        """
figure.suptitle("All")
a, b, c, d, e, f = axes
a.plot([1, 2, 3], [4, 5, np.nan], label="up"); a.plot([1, 2], [3, 3]); a.axhline(2)
a.set(title="Line", xlabel="Time (s)", ylabel="f(x) [m]", xticks=[1, 2])
b.scatter([1, 2], [3, 4], label="dots"); b.axvline(1)
c.bar(["p", "q"], [2, 2], label="same"); c.set(xlabel="Who", ylabel="Books (k)")
d.pie([15, 30, 55], labels=["x", "y", "z"], autopct="%d")
e.boxplot([[1, 2, 3, 4, 5, 6, 7, 50, 60], [2, 4, 6]], labels=["A", "B"], patch_artist=True)
f.add_patch(plt.Circle((0, 0), 1)); f.set_title("Round")""",
        6,
    )
    assert (type(whole), whole.title) == (charts.SuperChart, "All")
    line, scatter, bar, pie, box, unknown = whole.elements
    assert [c.type for c in whole.elements] == ["line", "scatter", "bar", "pie", "box_and_whisker", "unknown"]

    assert (line.title, *names(line)) == ("Line", "Time (s)", "s", "f(x) [m]", "m")
    assert (line.x_ticks, line.x_tick_labels, line.x_scale, line.y_scale) == ([1, 2], ["1", "2"], "linear", "linear")
    assert [(e.label, e.points) for e in line.elements] == [
        ("up", [(1, 4), (2, 5), (3, None)]),
        ("Line 1", [(1, 3), (2, 3)]),
    ]
    assert {type(n) for n in (*line.elements[0].points[0], *line.x_ticks)} == {float}
    assert (scatter.title, *names(scatter)) == (None,) * 5
    assert [(e.label, e.points) for e in scatter.elements] == [("dots", [(1, 3), (2, 4)])]
    assert names(bar) == ("Who", None, "Books (k)", "k")
    assert [(e.label, e.group, e.value) for e in bar.elements] == [("p", "same", 2), ("q", "same", 2)]
    assert [(e.label, e.angle, e.radius) for e in pie.elements] == [("x", 54, 1), ("y", 108, 1), ("z", 198, 1)]
    assert boxes(box) == [("A", 1, 3, 5, 7, 7, [50, 60]), ("B", 2, 3, 4, 5, 6, [])]
    assert (unknown.title, unknown.elements) == ("Round", [])


@once
def test_scales(plot):
    log, days, stamps, words, series = plot(
        """
import pandas as pd
a, b, c, d, e = axes
a.semilogy([1, 2, 3], [1, 10, 100])
b.plot([datetime.date(2024, 1, day) for day in (1, 2, 3)], [1, 2, 4])
c.plot(np.array(["2024-01-01", "2024-01-05"], dtype="datetime64[D]"), [1, 2])
d.plot(["low", "mid", "high"], [1, 2, 4])
pd.Series([1, 2, 4], pd.date_range("2024-01-01", periods=3, freq="MS")).plot(ax=e)""",
        5,
    ).elements
    assert (log.x_scale, log.y_scale, {1, 10, 100} <= {*log.y_ticks}) == ("linear", "log", True)
    assert (days.x_scale, days.elements[0].points[0]) == ("datetime", ("2024-01-01", 1))
    assert "2024-01-02T00:00:00+00:00" in days.x_ticks
    assert (stamps.x_scale, stamps.elements[0].points[1]) == ("datetime", ("2024-01-05T00:00:00", 2))
    assert (words.x_scale, words.x_ticks, words.x_tick_labels) == ("categorical", [0, 1, 2], ["low", "mid", "high"])
    assert words.elements[0].points[2] == ("high", 4)
    assert (series.x_scale, series.x_ticks[0]) == ("datetime", "2024-01-01T00:00:00")


@once
def test_bars_and_boxes_in_other_shapes(plot):
    across, grouped, counted, lying, notched = plot(
        """
a, b, c, d, e = axes
a.barh(["p", "q"], [3, 5]); a.barh(["q"], [1], left=5); a.set(xlabel="Size (m)", ylabel="Who")
b.bar([-0.2, 0.8], [1, 2], 0.4, label="m"); b.bar([0.2, 1.2], [3, 4], 0.4, label="n"); b.set_xticks([0, 1], ["p", "q"])
c.hist([1, 1, 3], bins=[0, 2, 4])
d.boxplot([1, 2, 3, 4, 5], vert=False, showmeans=True); d.set_xlabel("Score")
e.boxplot([[1, 2, 3, 4, 5], [5, 5, 5]], notch=True, patch_artist=True)""",
        5,
    ).elements

    def bars(chart):
        return [(e.group, e.label, e.value) for e in chart.elements]

    assert names(across) == ("Who", None, "Size (m)", "m")
    assert bars(across) == [("Group 0", "p", 3), ("Group 0", "q", 5), ("Group 1", "q", 1)]
    assert bars(grouped) == [("m", "p", 1), ("m", "q", 2), ("n", "p", 3), ("n", "q", 4)]
    assert bars(counted) == [("Group 0", "1", 2), ("Group 0", "3", 1)]
    assert (lying.y_label, boxes(lying)) == ("Score", [("1", 1, 2, 3, 4, 5, [])])
    assert boxes(notched) == [("1", 1, 2, 3, 4, 5, []), ("2", 5, 5, 5, 5, 5, [])]


@once
def test_one_set_of_axes_is_its_own_chart_and_an_empty_one_none(plot):
    assert type(plot("axes.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0])")) is charts.LineChart
    assert plot("axes.set_title('Nothing')") is None
