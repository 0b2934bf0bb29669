"""Recorded events against simulation, outside the blinded region."""

from collections.abc import Iterator

from mvakit.report import drawing
from mvakit.report.drawing import BACKGROUND, SIGNAL, short, values
from mvakit.report.parts import Plot, Results, Section
from mvakit.report.wording import number

ORDER = 46
_MOST_PANELS = 12


def sections(results: Results) -> Iterator[Section]:
    if not (found := results.get("mismodelling")):
        return
    tests = sorted(
        found["features"].items(), key=lambda item: (item[1]["pvalue"], -item[1]["distance"])
    )
    tests = [(f"Score of {found['method']}", found["score"])] * bool(found["score"]) + tests
    if not (shown := tests[:_MOST_PANELS]):
        return
    figure, grid = drawing.panels(len(shown))
    for axes, (name, test) in zip(grid, shown, strict=True):
        shade, edges = BACKGROUND if test["differs"] else SIGNAL, test["edges"]
        heights, errors = values(test["simulated"]), values(test["simulated_errors"])
        drawing.filled(axes, edges, heights, shade, "simulated")
        axes.stairs(
            heights + errors, edges, baseline=heights - errors, fill=True, color=shade, alpha=0.3
        )
        recorded = test["recorded"], test["recorded_errors"]
        drawing.points(axes, edges, *recorded, color="black", markersize=2.5, label="recorded")
        pvalue = "< 10⁻⁶" if test["pvalue"] < 1e-6 else f"= {test['pvalue']:.2g}"
        axes.set(xlabel=short(name), title=f"gap {test['distance']:.3f}, p {pvalue}")
        axes.set_ylim(bottom=0)
    grid[0].legend()
    predicted = "all simulated samples" if found["with_signal"] else "the simulated background"
    words = (
        f"{found['blinding']} The {number(found['recorded'])} visible recorded events are compared "
        f"with {predicted} in the same region, a yield of {number(found['simulated'])}."
    )
    caption = (
        "The simulation is scaled to the recorded events, and red where it differs. The features "
        "that agree least come first, with the Kolmogorov-Smirnov gap and its p-value."
    )
    yield Section("Data and simulation", [words.strip(), Plot("mismodelling", figure, caption)])
