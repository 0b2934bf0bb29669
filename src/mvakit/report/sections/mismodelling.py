"""Data against simulation, outside the blinded region."""

from collections.abc import Iterator

from matplotlib.axes import Axes

from mvakit.records.mismodelling import ShapeComparison
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import BACKGROUND, SIGNAL, as_array
from mvakit.report.parts import Plot, Section
from mvakit.report.summary import auc_sentence
from mvakit.report.wording import number

ORDER = 46
WITHOUT_METHODS = True
_MAX_PANELS = 12


def sections(results: RunRecord) -> Iterator[Section]:
    if not (record := results.get("mismodelling")):
        return
    tests = sorted(
        record["features"].items(), key=lambda item: (item[1]["pvalue"], -item[1]["distance"])
    )
    if record["score"]:
        tests.insert(0, (f"Score of {record['method']}", record["score"]))
    if not (shown := tests[:_MAX_PANELS]):
        return
    figure, panels = drawing.new_grid(len(shown))
    for axes, (name, test) in zip(panels, shown, strict=True):
        _draw_comparison(axes, name, test)
    for axes in panels[::4]:
        axes.set_ylabel("Events / bin")
    panels[0].legend()
    simulation = "all simulated samples" if record["with_signal"] else "the simulated background"
    text = (
        f"{record['blinding']} The {number(record['recorded'])} visible data events are compared "
        f"with {simulation} in the same region, a yield of {number(record['simulated'])}."
    )
    text += f" {auc_sentence(record)}" if "auc" in record else ""
    caption = (
        "The simulation is normalised to the data, and is red where the shapes differ. The "
        "features that agree least come first, with the Kolmogorov-Smirnov distance and p-value."
    )
    yield Section("Data and simulation", [text.strip(), Plot("mismodelling", figure, caption)])


def _draw_comparison(axes: Axes, name: str, test: ShapeComparison) -> None:
    colour, edges = BACKGROUND if test["differs"] else SIGNAL, test["edges"]
    yields, errors = as_array(test["simulated"]), as_array(test["simulated_errors"])
    drawing.draw_histogram(axes, edges, yields, colour, "Simulation")
    axes.stairs(
        yields + errors, edges, baseline=yields - errors, fill=True, color=colour, alpha=0.3
    )
    data = test["recorded"], test["recorded_errors"]
    drawing.draw_points(axes, edges, *data, color="black", markersize=2.5, label="Data")
    pvalue = "< 10⁻⁶" if test["pvalue"] < 1e-6 else f"= {test['pvalue']:.2g}"
    axes.set(xlabel=drawing.axis_title(name, 32), title=f"KS {test['distance']:.3f}, p {pvalue}")
    axes.set_ylim(bottom=0)
