"""Anomaly scores and clusters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mvakit.report import drawing
from mvakit.report.parts import Item, Plot, Results, Section, Table
from mvakit.report.wording import number, percent

ORDER = 15


def sections(results: Results) -> Iterator[Section]:
    methods = results["methods"]
    if results["task"] == "anomaly":
        plots = [_distribution(name, figures) for name, figures in methods.items()]
        yield Section("Unusual events", [*plots, _cuts(methods), _unusual(results)])
    if results["task"] == "clustering":
        for name, figures in methods.items():
            items: list[Item] = [
                _view(name, figures),
                _centres(name, figures),
                _shares(figures, results),
            ]
            yield Section(f"Clusters of {name}", items)


def _distribution(name: str, figures: dict[str, Any]) -> Plot:
    figure, axes = drawing.canvas()
    edges, shapes = figures["distribution"]["edges"], figures["distribution"]["shapes"]
    for k, (group, shape) in enumerate(shapes.items()):
        shade = drawing.class_colour(k, len(shapes))
        drawing.filled(axes, edges, shape["share"], shade, drawing.short(group))
    axes.set(yscale="log", xlabel=f"Score of {drawing.short(name)}", ylabel="Share of events")
    axes.legend()
    return Plot(f"scores_{name}", figure, "Out of fold. A higher score is more unusual.")


def _cuts(methods: dict[str, Any]) -> Table:
    passing = [percent(cut["passing"]) for cut in next(iter(methods.values()))["thresholds"]]
    rows = [
        [name, *(number(cut["score"]) for cut in m["thresholds"])] for name, m in methods.items()
    ]
    return Table(
        ["Ordinary events passing", *passing], rows, "The cuts that let these shares pass."
    )


def _unusual(results: Results) -> Table:
    rows = [
        [e["file"], e["entry"], number(e["score"]), f"{e['feature']} ({e['deviation']:+.1f} σ)"]
        for e in results["methods"][results["leading"]]["unusual"]
    ]
    caption = f"The events that {results['leading']} finds most unusual."
    return Table(["File", "Entry", "Score", "Feature furthest from its mean"], rows, caption)


def _view(name: str, figures: dict[str, Any]) -> Plot:
    figure, axes = drawing.canvas()
    view = figures["view"]
    x, y, cluster = (np.array(view[key]) for key in ("x", "y", "cluster"))
    for k in np.unique(cluster):
        axes.scatter(x[cluster == k], y[cluster == k], 7, drawing.colour(k), lw=0, label=str(k))
    first, second = (percent(share) for share in view["explained"])
    axes.set(xlabel=f"First component ({first})", ylabel=f"Second component ({second})")
    axes.legend(title="Cluster", markerscale=2, ncols=1 + len(figures["clusters"]) // 8)
    return Plot(f"clusters_{name}", figure, "Principal components of the standardised features.")


def _centres(name: str, figures: dict[str, Any]) -> Plot:
    centres = drawing.values([cluster["centre"] for cluster in figures["clusters"]]).T
    rows = np.sort(np.argsort(-np.abs(centres).max(axis=1))[:20])
    figure, axes = drawing.canvas()
    image = axes.imshow(centres[rows], "RdBu_r", vmin=-2, vmax=2, aspect="auto")
    axes.set_yticks(range(len(rows)), [drawing.short(figures["centre_features"][j]) for j in rows])
    axes.set_xticks(range(centres.shape[1]), [str(c["cluster"]) for c in figures["clusters"]])
    axes.set_xlabel("Cluster")
    figure.colorbar(image, label="Standard deviations")
    return Plot(f"centres_{name}", figure, "Each cluster's mean, from the mean of all events.")


def _shares(figures: dict[str, Any], results: Results) -> Table:
    rows = [
        [c["cluster"], percent(c["share"], c["share_error"]), *map(percent, c["classes"].values())]
        for c in figures["clusters"]
    ]
    caption = "Labels played no part in the clustering." if results["classes"] else ""
    return Table(
        ["Cluster", "Of all events", *(f"Of {c}" for c in results["classes"])], rows, caption
    )
