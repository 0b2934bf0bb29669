"""The angular resolution, and the calibration of each event's error."""

from collections.abc import Iterator

import numpy as np

from mvakit.records.method import MethodRecord
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import as_array, short_label
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.wording import measured, number

ORDER = 3


def sections(results: RunRecord) -> Iterator[Section]:
    methods, name, target = results["methods"], results["leading"], results["target"]
    if not isinstance(target, dict):
        return
    leading = methods[name]
    curves = {short_label(method): (record, "-") for method, record in methods.items()}
    if "start" in leading:
        curves["start"] = leading["start"], "--"
    if "rows" in leading:
        curves[f"{short_label(name)}, single rows"] = leading["rows"], ":"
    unit = f" [{leading['angle_unit']}]" if leading["angle_unit"] else ""
    items: list[Item] = [_containment_plot(curves, unit), _coverage_plot(methods, unit)]
    if leading.get("angle_profile"):
        energy = str(target["energy"])
        items = [_profile_plot(curves, energy, unit), *items, _table(name, leading, energy, unit)]
    yield Section("Angular resolution", items)


def _profile_plot(curves: dict[str, tuple[MethodRecord, str]], energy: str, unit: str) -> Plot:
    figure, axes = drawing.new_figure()
    for k, (label, (record, style)) in enumerate(curves.items()):
        points = record["angle_profile"]
        x, low, high, y, error = as_array(
            [(p["energy"], p["low"], p["high"], p["angle_68"], p["angle_68_error"]) for p in points]
        ).T
        widths = None if k else [x - low, high - x]
        axes.errorbar(x, y, error, widths, f"o{style}", c=drawing.colour(k), lw=1, label=label)
    axes.set_xscale("log" if 0 < 10 * low.min() < high.max() else "linear")
    axes.set(xlabel=drawing.axis_title(energy), ylabel=f"68% radius{unit}", ylim=(0, None))
    axes.legend()
    return Plot("angular resolution", figure, "The distance from the truth that holds 68%.")


def _containment_plot(curves: dict[str, tuple[MethodRecord, str]], unit: str) -> Plot:
    figure, axes = drawing.new_figure()
    for k, (label, (record, style)) in enumerate(curves.items()):
        angles, shares = as_array([record["angle_curve"]["angle"], record["angle_curve"]["share"]])
        axes.plot(
            np.where(angles > 0, angles, np.nan), shares, style, c=drawing.colour(k), label=label
        )
    axes.axhline(0.68, color=drawing.GREY, linewidth=0.7, linestyle=":")
    axes.set(xscale="log", ylim=(0, 1), ylabel="Share of events within it")
    axes.set_xlabel(f"Distance from the truth{unit}")
    axes.legend()
    return Plot("containment", figure, "The point spread, summed up. The dotted line is 68%.")


def _coverage_plot(methods: dict[str, MethodRecord], unit: str) -> Plot:
    figure, axes = drawing.new_figure()
    for k, (name, method) in enumerate(methods.items()):
        profile = method.get("rows", method)["coverage_profile"]
        x, y, error = as_array([(p["estimate"], p["coverage"], p["error"]) for p in profile]).T
        axes.errorbar(x, y, error, fmt="o", c=drawing.colour(k), label=short_label(name))
    axes.axhline(0.68, color=drawing.GREY, linewidth=0.7, linestyle=":")
    axes.set(xscale="log", xlabel=f"Estimated error{unit}", ylabel="Coverage", ylim=(0, 1.02))
    axes.legend()
    return Plot("coverage", figure, "The share that lies within its own error. The aim is dotted.")


def _table(name: str, record: MethodRecord, energy: str, unit: str) -> Table:
    rows = [
        [
            f"{number(point['low'])} to {number(point['high'])}",
            f"{point['events']:,}",
            measured(point["angle_median"], point["angle_median_error"]),
            measured(point["angle_68"], point["angle_68_error"]),
        ]
        for point in record["angle_profile"]
    ]
    header = [drawing.axis_title(energy), "Events", f"Median error{unit}", f"68% radius{unit}"]
    return Table(header, rows, f"For {name}.")
