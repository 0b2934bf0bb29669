"""Whether scores can be read as probabilities."""

from collections.abc import Iterator

from mvakit.records.classification import ReliabilityCurve
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import GREY, as_array, short_label
from mvakit.report.parts import Plot, Section, Table

ORDER = 47


def sections(results: RunRecord) -> Iterator[Section]:
    curves = {name: c for name, c in results.get("reliability", {}).items() if c["claimed"]}
    if curves:
        yield Section("Calibration", [_plot(curves, results), _table(curves)])


def _plot(curves: dict[str, ReliabilityCurve], results: RunRecord) -> Plot:
    figure, axes = drawing.new_figure()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    for name, curve in curves.items():
        x, y, error = as_array([curve["claimed"], curve["observed"], curve["errors"]])
        colour = drawing.colour(list(results["methods"]).index(name))
        axes.errorbar(x, y, error, fmt="o-", linewidth=1, color=colour, label=short_label(name))
    if len(results["classes"]) > 2:
        axes.set(xlabel="Highest score", ylabel="Fraction of events in that class")
    else:
        axes.set(xlabel="Score", ylabel="Signal fraction")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left")
    caption = (
        "All classes are scaled to the same total. A score that is a probability follows the "
        "diagonal."
    )
    return Plot("reliability", figure, caption)


def _table(curves: dict[str, ReliabilityCurve]) -> Table:
    rows = [
        [name, f"{curve['deviation']:.3f}", "no" if curve["miscalibrated"] else "yes"]
        for name, curve in curves.items()
    ]
    caption = (
        "The root mean square distance, with statistical fluctuations subtracted. To correct a "
        "method, give it calibrate: true."
    )
    return Table(["Method", "Distance from the diagonal", "Reliable"], rows, caption)
