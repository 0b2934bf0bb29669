"""The samples, the features by class, and their correlations."""

from collections.abc import Iterator

from matplotlib.ticker import MaxNLocator, PercentFormatter

from mvakit.records.inputs import Correlations, EventCounts
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import short_label
from mvakit.report.parts import Plot, Section, Table
from mvakit.report.wording import measured, number, percent

ORDER = 20
WITHOUT_METHODS = True


def sections(results: RunRecord) -> Iterator[Section]:
    caption = (
        "The effective size, (Σw)²/Σw², is the number of unweighted events that would be as "
        "precise. Events of weight zero are not counted."
    )
    if results["class_totals"]:
        tables = [
            _count_table("Sample", results["samples"]),
            _count_table("Class", results["class_totals"], caption),
        ]
    else:
        tables = [_count_table("Sample", results["samples"], caption)]
    yield Section("Samples", [*tables, *results["notes"]])
    arrays = [f"{name} is an array of shape {tuple(s)}." for name, s in results["arrays"].items()]
    correlations = _correlation_plots(results["correlations"])
    yield Section("Features", [*_feature_plots(results), *arrays, *correlations])


def _count_table(kind: str, entries: list[EventCounts], caption: str = "") -> Table:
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


def _feature_plots(results: RunRecord) -> Iterator[Plot]:
    shown = {name: feature for name, feature in results["features"].items() if "shapes" in feature}
    if not shown:
        return
    figure, panels = drawing.new_grid(len(shown), 4, 1.9)
    for axes, (name, feature) in zip(panels, shown.items(), strict=True):
        edges = feature["edges"]
        for k, (group, histogram) in enumerate(feature["shapes"].items()):
            colour = drawing.class_colour(k, len(feature["shapes"]))
            drawing.draw_histogram(axes, edges, histogram["share"], colour, short_label(group))
        if feature["missing"]:
            note = f"{percent(feature['missing'])} missing"
            axes.text(0.97, 0.95, note, transform=axes.transAxes, size=8, ha="right", va="top")
            axes.set_ymargin(0.2)
        axes.set_xlabel(drawing.axis_title(name, 34), size=8.5)
        axes.set(yticks=[], xlim=(edges[0], edges[-1]))
        if drawing.is_logarithmic(edges):
            axes.set_xscale("log")
        else:
            axes.xaxis.set_major_locator(MaxNLocator(4))
    caption = "The end bins include underflow and overflow."
    if results["classes"]:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=5)
        caption = f"Each class is normalised to 1. {caption}"
    if len(shown) < (total := len(results["features"])):
        which = "most separating" if results["classes"] else "first"
        caption += f" These are the {len(shown)} {which} of {total} features."
    yield Plot("features", figure, caption)


def _correlation_plots(correlations: Correlations) -> Iterator[Plot]:
    names = correlations["features"]
    for group, matrix in correlations["matrices"].items():
        figure, axes = drawing.new_figure(height=4.6)
        image = drawing.draw_matrix(axes, matrix, names, names, signed=True)
        figure.colorbar(image, shrink=0.8, format=PercentFormatter(1))
        axes.set_title(short_label(group))
        yield Plot(f"correlations_{group}", figure, f"Weighted linear correlations: {group}.")
