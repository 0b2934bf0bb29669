"""Whether scores can be read as probabilities."""

from collections.abc import Iterator

from mvakit.report import drawing
from mvakit.report.drawing import GREY, short, values
from mvakit.report.parts import Plot, Results, Section, Table

ORDER = 47


def sections(results: Results) -> Iterator[Section]:
    curves = {name: c for name, c in results.get("reliability", {}).items() if c["claimed"]}
    if not curves:
        return
    figure, axes = drawing.canvas()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    for name, curve in curves.items():
        x, y, error = (values(curve[key]) for key in ("claimed", "observed", "errors"))
        shade = drawing.colour(list(results["methods"]).index(name))
        axes.errorbar(x, y, error, fmt="o-", linewidth=1, color=shade, label=short(name))
    several = len(results["classes"]) > 2
    axes.set(
        xlabel="Highest score" if several else "Score",
        ylabel="Share of events in that class" if several else "Share of signal",
        xlim=(0, 1),
        ylim=(0, 1),
    )
    axes.legend(loc="upper left")
    caption = "At equal class totals. A score that is a probability follows the diagonal."
    rows = [
        [name, f"{curve['deviation']:.3f}", "no" if curve["miscalibrated"] else "yes"]
        for name, curve in curves.items()
    ]
    table = Table(
        ["Method", "Distance from the diagonal", "Reliable"],
        rows,
        "The root mean square, less what fluctuations explain. calibrate: true corrects a method.",
    )
    yield Section("Calibration", [Plot("reliability", figure, caption), table])
