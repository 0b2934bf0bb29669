"""The error of μ that each method's fit expects, what it is made of, and what `optimal` gains."""

from collections.abc import Iterator
from math import hypot

import numpy as np

from mvakit.records.method import MethodRecord
from mvakit.records.precision import ErrorParts
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import GREY, short_label
from mvakit.report.fit_parts import described_point
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.summary import gain_sentence, point_title

ORDER = 1.5
_LISTED, _DRAWN = 15, 4  # systematics


def sections(results: RunRecord) -> Iterator[Section]:
    point = described_point(results)
    records, gain = (point or results)["methods"], (point or results).get("gain")
    methods = {name: record for name, record in records.items() if "error_parts" in record}
    if not methods:
        return
    parts = {name: record["error_parts"] for name, record in methods.items()}
    largest: dict[str, float] = {}
    for own in parts.values():
        largest |= {n: max(size, largest.get(n, 0)) for n, size in own["systematics"].items()}
    systematics = sorted(largest, key=lambda name: -largest[name])
    items: list[Item] = [f"This is for {point_title(point)}."] if point else []
    items += [gain_sentence(gain, methods)] if gain else []
    items += [_table(methods, systematics), _plot(parts, systematics)]
    yield Section("Expected precision", items)


def _sizes(parts: ErrorParts, systematics: list[str], most: int) -> dict[str, float]:
    """With the systematics beyond the first few added up."""
    sizes = {
        "Statistics of the data": parts["statistics"],
        "Size of the simulation": parts["simulation"],
    }
    sizes |= {name: parts["systematics"].get(name, 0.0) for name in systematics[:most]}
    if others := systematics[most:]:
        sizes["Other systematics"] = hypot(*(parts["systematics"].get(n, 0.0) for n in others))
    return sizes


def _table(methods: dict[str, MethodRecord], systematics: list[str]) -> Table:
    columns = []
    for record in methods.values():
        parts, total = record["error_parts"], record["precision"] or 1.0
        decimals = max(2 - int(np.floor(np.log10(total))), 0)
        cells = {"Total": f"{total:.{decimals}f}"}
        for name, size in _sizes(parts, systematics, _LISTED).items():
            width = parts["constraints"].get(name)
            cells[name] = f"{size:.{decimals}f}" + (f" ({width:.2f}σ)" if width else "")
        columns.append(cells)
    caption = (
        "The error of μ that a fit to each method's histograms expects at μ = 1, and its parts, "
        "which add in quadrature. What free factors cost counts as statistics."
    )
    if systematics:
        caption += (
            " In brackets is what the fit leaves of a systematic's 1σ. Where that is much less, "
            "the result rests on its variation being true. If it is not, give it exploit: false."
        )
    rows = [[name, *(cells[name] for cells in columns)] for name in columns[0]]
    return Table(["Error of μ", *methods], rows, caption)


def _plot(parts: dict[str, ErrorParts], systematics: list[str]) -> Plot:
    sizes = [_sizes(own, systematics, _DRAWN) for own in parts.values()]
    squares = np.square([list(own.values()) for own in sizes])
    totals = squares.sum(axis=1) ** 0.5
    widths = squares / totals[:, None]
    figure, axes = drawing.new_figure(height=max(2.6, 1.7 + 0.35 * len(parts)))
    places = np.arange(len(parts))
    for index, name in enumerate(sizes[0]):
        colour = ("#444444", GREY)[index] if index < 2 else drawing.colour(index - 2)
        left = widths[:, :index].sum(axis=1)
        axes.barh(places, widths[:, index], 0.6, left, color=colour, label=short_label(name))
    axes.set_yticks(places, [short_label(name) for name in parts])
    axes.tick_params(axis="y", which="both", length=0)
    axes.set(xlabel="Expected error of μ", ylim=(len(parts) - 0.4, -0.6))
    figure.legend(loc="outside upper center", ncols=3)
    caption = "Each bar is divided by the shares that the parts have in the variance."
    return Plot("precision", figure, caption)
