"""The background's efficiency along each spectator."""

from collections.abc import Iterator
from typing import Any

from mvakit.report import drawing
from mvakit.report.drawing import short, values
from mvakit.report.parts import Plot, Results, Section, Table
from mvakit.report.wording import percent

ORDER = 45
_MOST_PLOTS = 8


def sections(results: Results) -> Iterator[Section]:
    tested = [
        (spectator, name, figures)
        for spectator, methods in results.get("sculpting", {}).items()
        for name, figures in methods.items()
        if figures["levels"]
    ]
    if not tested:
        return
    shown = sorted(tested, key=lambda entry: entry[1] != results["best"])[:_MOST_PLOTS]
    yield Section(
        "Sculpting",
        [
            "A cut that passes more background at some values of a spectator than at others can "
            "carve a peak into its spectrum. Flat points mean that the shape is kept.",
            *(_plot(*entry) for entry in shown),
            _table(tested),
        ],
    )


def _plot(spectator: str, method: str, figures: dict[str, Any]) -> Plot:
    figure, axes = drawing.canvas(height=3.2)
    for index, level in enumerate(figures["levels"]):
        x, y, error = (values(level[key]) for key in ("medians", "efficiencies", "errors"))
        shade = drawing.colour(index)
        axes.errorbar(
            x, y, error, fmt="o", elinewidth=1, color=shade, label=percent(level["target"])
        )
        axes.axhline(level["efficiency"], color=shade, linewidth=0.8, linestyle="--")
    lowest = min(level["efficiency"] for level in figures["levels"])
    axes.set_yscale("log")
    axes.set_ylim(max(min(axes.get_ylim()[0], lowest / 3), lowest / 100), 2.5)
    axes.set(xlabel=short(spectator), ylabel="Background efficiency", title=short(method))
    axes.legend(loc="upper center", ncols=3)
    words = "distorts" if figures["sculpted"] else "keeps"
    return Plot(f"sculpting_{method}_{spectator}", figure, f"{method} {words} the shape.")


def _table(tested: list[tuple[str, str, dict[str, Any]]]) -> Table:
    targets = sorted({level["target"] for *_, f in tested for level in f["levels"]}, reverse=True)
    rows = []
    for spectator, method, figures in tested:
        cells = {v["target"]: f"{v['chi2']:,.1f} / {v['dof']}" for v in figures["levels"]}
        verdict = "sculpted" if figures["sculpted"] else "kept"
        rows.append([spectator, method, *(cells.get(target, "–") for target in targets), verdict])
    header = ["Spectator", "Method", *(f"χ²/dof at {percent(t)}" for t in targets), "Shape"]
    return Table(header, rows, "The χ² of a flat efficiency, at three overall efficiencies.")
