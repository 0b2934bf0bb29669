"""A telescope's sensitivity, its cuts, and its response after them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mvakit.arrays import Float64
from mvakit.records.run import RunRecord
from mvakit.records.sensitivity import ResponseRecord, SensitivityRecord
from mvakit.report import drawing
from mvakit.report.drawing import as_array, short_label
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.wording import number, percent

ORDER = 9


def sections(results: RunRecord) -> Iterator[Section]:
    methods, name = results["methods"], results["leading"]
    if not (response := methods[name].get("instrument_response")):
        return
    records = {name: method["sensitivity"] for name, method in methods.items()}
    items: list[Item] = [
        _sensitivity_plot(records, records[name]),
        *_response_plots(response),
        _table(name, records[name]),
    ]
    yield Section("Sensitivity", items)


def _sensitivity_plot(records: dict[str, SensitivityRecord], leading: SensitivityRecord) -> Plot:
    figure, axes = drawing.new_figure()
    edges, reference = as_array(leading["edges"]), as_array(leading["reference"])
    x = np.sqrt(edges[1:] * edges[:-1])
    for k, (name, record) in enumerate(records.items()):
        flux, errors = reference * as_array([record["relative"], record["relative_error"]])
        widths = [x - edges[:-1], edges[1:] - x]
        axes.errorbar(
            x, flux, errors, widths, "o", c=drawing.colour(k), lw=1, label=short_label(name)
        )
    axes.set(xscale="log", yscale="log", xlabel="Estimated energy [TeV]")
    axes.set_ylabel("E² dN/dE [TeV cm⁻² s⁻¹]")
    shown = np.flatnonzero(np.isfinite(as_array(leading["relative"])))
    span = slice(max(shown[0] - 1, 0), shown[-1] + 2)
    for share, style in ((1, "-"), (0.1, "--"), (0.01, ":")):
        label = f"{percent(share)} of the source"
        axes.plot(x[span], share * reference[span], style, c=drawing.GREY, lw=0.8, label=label)
    axes.legend()
    caption = (
        f"The flux that {number(leading['livetime'] / 3600, 3)} hours detect in each bin: with 5σ, "
        "10 events, and 5% of the background. The errors come from the size of the simulation."
    )
    return Plot("sensitivity", figure, caption)


def _response_plots(response: ResponseRecord) -> Iterator[Plot]:
    def against_energy(values: Float64, title: str) -> tuple[Figure, Axes]:
        figure, axes = drawing.new_figure()
        filled = np.where(values > 0, values, np.nan)
        axes.stairs(filled, response["edges"], baseline=None, color=drawing.SIGNAL)
        axes.set(xscale="log", xlabel="True energy [TeV]", ylabel=title)
        return figure, axes

    figure, axes = against_energy(as_array(response["effective_area"]), "Effective area [m²]")
    axes.set_yscale("log")
    yield Plot("effective area", figure, "After both cuts.")
    figure, axes = against_energy(as_array(response["radius_68"]), "68% radius [°]")
    axes.set_ylim(0, 1.2 * axes.get_ylim()[1])
    yield Plot("point spread", figure, "After the cut on the score.")


def _table(name: str, record: SensitivityRecord) -> Table:
    columns = {
        "Estimated energy [TeV]": [
            f"{number(a, 3)} to {number(b, 3)}" for a, b in pairwise(record["edges"])
        ],
        f"{name} ≥": list(map(number, record["threshold"])),
        "θ² < [deg²]": [number(value, 3) for value in record["theta2_cut"]],
        "Signal": list(map(number, record["signal"])),
        "Background": list(map(number, record["background"])),
        "Detected share": list(map(percent, record["relative"], record["relative_error"])),
    }
    rows = [
        row
        for row, cut in zip(zip(*columns.values(), strict=True), record["threshold"], strict=True)
        if cut is not None
    ]
    return Table(list(columns), rows, "The cuts, and the events that they leave in the on region.")
