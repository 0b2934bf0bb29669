"""The limit at each point of the parameters."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from mvakit.arrays import Float64
from mvakit.records.fit import MEDIAN, PointRecord
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import as_array, short_label
from mvakit.report.fit_parts import result_cells
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.summary import point_title
from mvakit.report.wording import measured

ORDER = 0
_INNER_BAND, _OUTER_BAND = "#607641", "#f5bb54"
_MOST_CURVES = 10


def sections(results: RunRecord) -> Iterator[Section]:
    if not (points := results.get("points")):
        return
    fitted = [point for point in points.values() if "fit" in point]
    with_limit = [point for point in fitted if "expected_limit" in point["fit"]]
    items: list[Item] = [limit_plot(with_limit)] if with_limit else []
    method = fitted[0]["fit"]["method"] if fitted else results["leading"]
    yield Section("The limit at each point", [*items, _point_table(points, method)])


def _point_table(points: dict[str, PointRecord], method: str | None) -> Table:
    rows = []
    for point in points.values():
        record, cells = point["methods"].get(method or "", {}), {"Point": point_title(point)}
        if "auc" in record:
            cells["AUC"] = measured(record["auc"], record["auc_error"])
        if cut := record.get("cut"):
            cells["Cut"] = str(cut["threshold"])
            cells["Significance at the cut"] = measured(cut["significance"], cut["error"])
        rows.append(cells | (result_cells(point["fit"]) if "fit" in point else {}))
    header = list(dict.fromkeys(key for row in rows for key in row))
    scored = f", scored by {method} at that point" if method else ""
    caption = f"Each point's signal against all the background{scored}. Limits are on μ, at 95% CL."
    return Table(header, [[row.get(key, "–") for key in header] for row in rows], caption)


def limit_plot(points: list[PointRecord]) -> Plot:
    """Against the parameter with the most values. Any others get a curve for each of theirs."""
    names = list(points[0]["parameters"])
    along = max(names, key=lambda name: len({point["parameters"][name] for point in points}))
    curves: dict[str, list[PointRecord]] = {}
    for point in sorted(points, key=lambda point: point["parameters"][along]):
        others = (f"{short_label(n)} = {point['parameters'][n]:g}" for n in names if n != along)
        curves.setdefault(", ".join(others), []).append(point)

    figure, axes = drawing.new_figure(height=4.1)
    for index, (label, curve) in enumerate(list(curves.items())[:_MOST_CURVES]):
        x = as_array([point["parameters"][along] for point in curve])
        expected = as_array([point["fit"]["expected_limit"] for point in curve]).T
        observed = as_array([point["fit"].get("observed_limit") for point in curve])
        colour = drawing.colour(index) if len(curves) > 1 else "black"
        if np.isfinite(observed).any():
            axes.plot(x, observed, "o-", color=colour, label=f"Observed {label}".strip())
        axes.plot(x, expected[MEDIAN], ".--", color=colour, label=f"Expected {label}".strip())
        if len(curves) == 1:
            _draw_bands(axes, x, expected)

    limits = as_array(
        [[*p["fit"]["expected_limit"], p["fit"].get("observed_limit")] for p in points]
    )
    low, high = np.nanmin(limits), np.nanmax(limits)
    if high > 1:  # above the limits, it would run through the legend
        axes.axhline(1, color=drawing.BACKGROUND, linewidth=1)
    axes.set(yscale="log", ylim=(low / 1.3, high * (1.3 * high / low) ** 0.55))
    axes.set(xlabel=drawing.axis_title(along), ylabel="95% CL upper limit on μ")
    axes.margins(x=0.03)
    axes.legend(loc="upper right", ncols=1 if len(curves) == 1 else 2, borderaxespad=0.8)
    caption = (
        "The upper limit on the signal strength μ, which multiplies each signal's own yield. "
        "Where it is below 1, the signal is excluded. Lines only join the simulated points."
    )
    return Plot("limit", figure, caption)


def _draw_bands(axes: Axes, x: Float64, expected: Float64) -> None:
    if len(x) == 1:  # a band needs a width
        x, expected = x + np.array([-0.02, 0.02]) * (abs(x) or 1), np.repeat(expected, 2, axis=1)
    for sigmas, colour, label in (
        (1, _INNER_BAND, "68% expected"),
        (2, _OUTER_BAND, "95% expected"),
    ):
        low, high = expected[MEDIAN - sigmas], expected[MEDIAN + sigmas]
        axes.fill_between(x, low, high, color=colour, linewidth=0, zorder=1 / sigmas, label=label)
