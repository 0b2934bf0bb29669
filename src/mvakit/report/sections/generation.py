"""Generated events against the held-out ones."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mvakit.records.generation import GenerationRecord, Response
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import SIGNAL, as_array
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.wording import number, percent

ORDER = 15
_MOST_PANELS = 40


def sections(results: RunRecord) -> Iterator[Section]:
    if not (record := results.get("generation")):
        return
    items: list[Item] = [_features_plot(record), _features_table(record)]
    if len(record["correlated"]) > 1:
        items.append(_correlations_plot(record))
    if record["responses"]:
        items.append(_responses_plot(record["responses"]))
    yield Section("Generated and held-out events", items)


def _features_plot(record: GenerationRecord) -> Plot:
    features = record["features"]
    worst = sorted(features, key=lambda name: -features[name]["distance"])[:_MOST_PANELS]
    shown = [name for name in features if name in worst]
    figure, panels = drawing.new_grid(len(shown), 4, 2.0)
    for axes, name in zip(panels, shown, strict=True):
        edges, real = features[name]["edges"], features[name]["held_out"]
        drawn = features[name]["generated"]["share"]
        drawing.draw_histogram(axes, edges, drawn, SIGNAL, "Generated")
        style = {"color": "black", "markersize": 2, "label": "Held out"}
        drawing.draw_points(axes, edges, real["share"], real["error"], **style)
        if (as_array(real["share"]) > 0).any():
            axes.set_yscale("log")
        axes.set_xlabel(drawing.axis_title(name, 34), size=8.5)
        axes.set_xlim(edges[0], edges[-1])
        axes.xaxis.set_major_locator(MaxNLocator(4))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=2)
    caption = (
        f"The fraction of events in each bin, for {record['method']}. Each held-out event has a "
        "generated twin with its conditions and its weight. The end bins include the overflow."
    )
    if len(shown) < len(features):
        caption += f" These are the {len(shown)} features of {len(features)} that differ most."
    return Plot("generated", figure, caption)


def _features_table(record: GenerationRecord) -> Table:
    def pair(drawn: float, real: float) -> str:
        return f"{percent(drawn)} ({percent(real)})" if drawn or real else "–"

    rows = [
        [
            name,
            number(feature["distance"], 2),
            "< 0.001" if feature["pvalue"] < 0.001 else number(feature["pvalue"], 2),
            pair(feature["missing"][1], feature["missing"][0]),
            *map(pair, feature["generated_tails"], feature["held_out_tails"]),
        ]
        for name, feature in record["features"].items()
    ]
    tails = [
        f"Lowest {100 * level:g}%" if level < 0.5 else f"Highest {100 * (1 - level):.3g}%"
        for level in record["tail_quantiles"]
    ]
    caption = (
        "The Kolmogorov-Smirnov distance, and the share of the generated events that are missing "
        "or lie in each tail of the held-out ones. The share of the held-out events is in brackets."
    )
    return Table(["Feature", "Distance", "p-value", "Missing", *tails], rows, caption)


def _correlations_plot(record: GenerationRecord) -> Plot:
    real = as_array(record["held_out_correlations"])
    drawn = as_array(record["generated_correlations"])
    names = record["correlated"]
    figure, axes = drawing.new_figure(height=4.6)
    image = drawing.draw_matrix(axes, drawn - real, names, names, signed=True)
    reach = max(0.2, np.nan_to_num(np.abs(drawn - real)).max())
    image.set_clim(-reach, reach)
    figure.colorbar(image, shrink=0.8, format=PercentFormatter(1))
    caption = "Weighted rank correlations of the generated events, less those of the held-out ones."
    return Plot("generated_correlations", figure, caption)


def _responses_plot(responses: list[Response]) -> Plot:
    figure, panels = drawing.new_grid(len(responses), 4, 2.3)
    for axes, response in zip(panels, responses, strict=True):
        centres = as_array(response["centres"])
        low, median, high = as_array(response["generated"]).T
        axes.fill_between(centres, low, high, color=SIGNAL, alpha=0.25, linewidth=0)
        axes.plot(centres, median, color=SIGNAL, label="Generated")
        low, median, high = as_array(response["held_out"]).T
        spread = np.abs([median - low, high - median])
        axes.errorbar(centres, median, spread, fmt="o", color="black", ms=2.5, label="Held out")
        if 0 < 10 * centres[0] < centres[-1]:
            axes.set_xscale("log")
        axes.set_xlabel(drawing.axis_title(response["condition"], 34), size=8.5)
        axes.set_ylabel(drawing.axis_title(response["feature"], 26), size=8.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=2)
    caption = "The median and the central 68% of the features that depend most on a condition."
    return Plot("generated_responses", figure, caption)
