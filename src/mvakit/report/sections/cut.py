"""Where to cut, and the histograms for a fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mvakit.report import drawing
from mvakit.report.drawing import BACKGROUND, GREY, SIGNAL, short, values
from mvakit.report.parts import Plot, Results, Section, Table
from mvakit.report.wording import measured, number, percent

ORDER = 10
_MOST_SAMPLES = 10


def sections(results: Results) -> Iterator[Section]:
    if not (cut := results.get("cut")):
        return
    items: list[Any] = [_significance(cut), _efficiencies(cut), _yields(cut)]
    if len(results["methods"]) > 1:
        items.append(_methods(results))
    if cut.get("binned"):
        items.append(_bins(cut))
    items.append(_histogram(cut, results["histograms"][cut["method"]]))
    yield Section("The cut", items)


def _sides(cut: dict[str, Any]) -> tuple[str, str]:
    return ("On region", "Off region") if cut["merit"] == "on_off" else ("Signal", "Background")


def _significance(cut: dict[str, Any]) -> Plot:
    scan = cut["scan"]
    x, z, error = (values(scan[key]) for key in ("threshold", "significance", "error"))
    trusted = np.where(scan["allowed"], z, np.nan)
    figure, axes = drawing.canvas()
    axes.fill_between(x, trusted - error, trusted + error, color=SIGNAL, alpha=0.2, linewidth=0)
    axes.plot(x, trusted, color=SIGNAL, label="plain scan")
    quoted, spread = values([cut["significance"], cut["error"]])
    axes.errorbar(cut["threshold"], quoted, spread, fmt="o", color="black", label="quoted")
    axes.set_ylim(min(axes.get_ylim()[0], 0), 1.12 * axes.get_ylim()[1])
    if not all(scan["allowed"]):
        axes.plot(x, z, ":", color=GREY, zorder=1, label="too few background events")
    axes.set(xlabel=f"Cut on {short(cut['method'])}", ylabel="Significance")
    axes.legend(loc="upper left")
    caption = (
        "A plain scan peaks where the background sample fluctuated low. The quoted figure is "
        "summed over ten parts of the events, each cut where the other nine would cut."
    )
    return Plot("cut_significance", figure, "" if cut["efficiency"] else caption)


def _efficiencies(cut: dict[str, Any]) -> Plot:
    scan, totals = cut["scan"], cut["totals"]
    figure, axes = drawing.canvas()
    x = values(scan["threshold"])
    for key, side, shade in zip(totals, _sides(cut), (SIGNAL, BACKGROUND), strict=True):
        axes.plot(
            x, values(scan[key]) / totals[key], color=shade, label=f"{side.lower()} efficiency"
        )
    purity = np.where(scan["allowed"], values(scan["purity"]), np.nan)
    axes.plot(x, purity, color=drawing.colour(1), label="purity")
    axes.axvline(cut["threshold"], color="black", linewidth=0.8, linestyle="--")
    axes.set(xlabel=f"Cut on {short(cut['method'])}", ylabel="Share", ylim=(0, 1.05))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1)
    return Plot("cut_efficiency", figure, "Efficiency and purity. The dashed line is the cut.")


def _yields(cut: dict[str, Any]) -> Table:
    rows = [
        [
            side,
            number(total),
            measured(cut[key], cut[f"{key}_error"]),
            number(total - cut[key]),
            percent(cut[f"{key}_efficiency"]),
        ]
        for side, (key, total) in zip(_sides(cut), cut["totals"].items(), strict=True)
    ]
    caption = (
        f"Yields on either side of {cut['method']} ≥ {cut['threshold']}. The purity "
        f"past the cut is {percent(cut['purity'])}."
    )
    return Table(["", "All", "Pass", "Fail", "Efficiency"], rows, caption)


def _choice(cut: dict[str, Any] | None) -> list[str]:
    if cut is None:
        return ["–", "too few events"]
    return [str(cut["threshold"]), measured(cut["significance"], cut["error"])]


def _methods(results: Results) -> Table:
    rows = [[name, *_choice(figures.get("cut"))] for name, figures in results["methods"].items()]
    return Table(["Method", "Cut", "Significance"], rows, "Each method at its own best cut.")


def _bins(cut: dict[str, Any]) -> Table:
    rows = []
    for entry in cut["binned"]["bins"]:
        own, keys = entry["cut"], ("signal", "background")
        yields = [measured(own[key], own[f"{key}_error"]) if own else "–" for key in keys]
        rows.append([f"{number(entry['low'])} to {number(entry['high'])}", *_choice(own), *yields])
    header = [cut["spectator"], "Cut", "Significance", *_sides(cut)]
    return Table(header, rows, f"A cut on {cut['method']} in each bin.")


def _histogram(cut: dict[str, Any], channel: dict[str, Any]) -> Plot:
    edges, samples = values(channel["edges"]), channel["samples"]
    places = np.arange(len(edges))
    figure, axes = drawing.canvas(2 * drawing.WIDTH)
    largest = sorted(
        samples, key=lambda name: (not samples[name]["signal"], -sum(samples[name]["yields"]))
    )
    for index, name in enumerate(largest[:_MOST_SAMPLES]):
        yields, errors = values(samples[name]["yields"]), np.sqrt(samples[name]["variances"])
        shade = drawing.colour((0, 2, 1)[index] if index < 3 else index)
        axes.stairs(yields, places, baseline=None, color=shade, linewidth=1.5, label=short(name))
        axes.stairs(
            yields + errors, places, baseline=yields - errors, fill=True, color=shade, alpha=0.2
        )
    caption = (
        "The yields of each sample in bins of equal signal, merged until each knows its "
        "background. They are in histograms.root and, for pyhf, in workspace.json."
    )
    if recorded := channel["recorded"]:
        errors = np.sqrt(values(recorded["variances"]))
        drawing.points(axes, places, recorded["yields"], errors, color="black", label="recorded")
        if None in recorded["yields"]:
            start = recorded["yields"].index(None)
            axes.axvspan(start, places[-1], color=GREY, alpha=0.1, linewidth=0, label="blind")
    axes.set_xticks(places, [number(edge, 3 if edge < 0.99 else 4) for edge in edges], size=7.5)
    axes.set(
        xlabel=short(cut["method"]), ylabel="Events in a bin", xlim=(0, places[-1]), yscale="log"
    )
    axes.legend(loc="upper right", ncols=2)
    return Plot("score_histograms", figure, caption)
