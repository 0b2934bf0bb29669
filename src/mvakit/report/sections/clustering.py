"""Where the clusters lie, and what they hold."""

from collections.abc import Iterator

import numpy as np

from mvakit.records.method import MethodRecord
from mvakit.records.run import RunRecord
from mvakit.records.unsupervised import ClusterRecord
from mvakit.report import drawing
from mvakit.report.parts import Plot, Section, Table
from mvakit.report.wording import percent

ORDER = 15
_MAX_FEATURES = 20


def sections(results: RunRecord) -> Iterator[Section]:
    for name, method in results["methods"].items():
        if "clusters" in method:
            plots = [_scatter_plot(name, method), _centre_plot(name, method)]
            table = _size_table(method["clusters"], results["classes"])
            yield Section(f"Clusters of {name}", [*plots, table])


def _scatter_plot(name: str, method: MethodRecord) -> Plot:
    figure, axes = drawing.new_figure()
    view = method["view"]
    x, y, cluster = np.array(view["x"]), np.array(view["y"]), np.array(view["cluster"])
    for k in np.unique(cluster):
        axes.scatter(x[cluster == k], y[cluster == k], 7, drawing.colour(k), lw=0, label=str(k))
    first, second = map(percent, view["explained"])
    axes.set(xlabel=f"First component ({first})", ylabel=f"Second component ({second})")
    axes.legend(title="Cluster", markerscale=2, ncols=1 + len(method["clusters"]) // 8)
    return Plot(f"clusters_{name}", figure, "Principal components of the standardised features.")


def _centre_plot(name: str, method: MethodRecord) -> Plot:
    centres = drawing.as_array([cluster["centre"] for cluster in method["clusters"]]).T
    shown = np.sort(np.argsort(-np.abs(centres).max(axis=1))[:_MAX_FEATURES])
    figure, axes = drawing.new_figure()
    image = axes.imshow(centres[shown], "RdBu_r", vmin=-2, vmax=2, aspect="auto")
    features = [drawing.short_label(method["centre_features"][j]) for j in shown]
    axes.set_yticks(range(len(shown)), features)
    axes.set_xticks(range(centres.shape[1]), [str(c["cluster"]) for c in method["clusters"]])
    axes.set_xlabel("Cluster")
    figure.colorbar(image, label="Standard deviations")
    return Plot(f"centres_{name}", figure, "Each cluster's mean minus the mean of all events.")


def _size_table(clusters: list[ClusterRecord], classes: list[str]) -> Table:
    rows = [
        [c["cluster"], percent(c["share"], c["share_error"]), *map(percent, c["classes"].values())]
        for c in clusters
    ]
    caption = "Labels played no part in the clustering." if classes else ""
    return Table(["Cluster", "Of all events", *(f"Of {name}" for name in classes)], rows, caption)
