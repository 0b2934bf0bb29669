"""The samples, the features by class, and their correlations."""

from collections.abc import Iterator
from typing import Any

from matplotlib.ticker import MaxNLocator, PercentFormatter

from mvakit.report import drawing
from mvakit.report.parts import Plot, Results, Section, Table
from mvakit.report.wording import measured, number, percent

ORDER = 20


def sections(results: Results) -> Iterator[Section]:
    caption = (
        "The effective size, (Σw)²/Σw², is the number of unweighted events that would be as "
        "precise. Events of weight zero are not counted."
    )
    tables = [_counts("Sample", results["samples"], "" if results["class_totals"] else caption)]
    if results["class_totals"]:
        tables.append(_counts("Class", results["class_totals"], caption))
    yield Section("Samples", [*tables, *results["notes"]])
    arrays = [f"{name} is an array of shape {tuple(s)}." for name, s in results["arrays"].items()]
    yield Section("Features", [*_features(results), *arrays, *_correlations(results)])


def _counts(kind: str, entries: list[Any], caption: str) -> Table:
    rows = [
        [
            entry["name"],
            f"{entry['events']:,}",
            f"{entry['negative']:,}",
            measured(entry["yield"], entry["yield_error"]),
            number(entry["effective_size"]),
        ]
        for entry in entries
    ]
    return Table([kind, "Events", "Negative weights", "Yield", "Effective size"], rows, caption)


def _features(results: Results) -> Iterator[Plot]:
    drawn = {name: found for name, found in results["features"].items() if "shapes" in found}
    if not drawn:
        return
    figure, grid = drawing.panels(len(drawn), 4, 1.9)
    for axes, (name, found) in zip(grid, drawn.items(), strict=True):
        for k, (group, shape) in enumerate(found["shapes"].items()):
            shade = drawing.class_colour(k, len(found["shapes"]))
            drawing.filled(axes, found["edges"], shape["share"], shade, drawing.short(group))
        if found["missing"]:
            note = f"{percent(found['missing'])} missing"
            axes.text(0.97, 0.95, note, transform=axes.transAxes, size=8, ha="right", va="top")
            axes.set_ymargin(0.2)
        axes.set_xlabel(drawing.short(name, 34), size=8.5)
        axes.set(yticks=[], xlim=(found["edges"][0], found["edges"][-1]))
        axes.xaxis.set_major_locator(MaxNLocator(4))
    if results["classes"]:
        figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper left", ncols=5)
    caption = "Each class at unit total. " if results["classes"] else ""
    caption += "The end bins hold all values beyond them."
    if len(drawn) < (total := len(results["features"])):
        which = "most separating" if results["classes"] else "first"
        caption += f" These are the {len(drawn)} {which} of {total} features."
    yield Plot("features", figure, caption)


def _correlations(results: Results) -> Iterator[Plot]:
    names = results["correlations"]["features"]
    for group, cells in results["correlations"]["matrices"].items():
        figure, axes = drawing.canvas(height=4.6)
        image = drawing.matrix(axes, cells, names, names, signed=True)
        figure.colorbar(image, shrink=0.8, format=PercentFormatter(1))
        axes.set_title(drawing.short(group))
        yield Plot(f"correlations_{group}", figure, f"Weighted linear correlations: {group}.")
