"""The optional studies."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mvakit.report import drawing
from mvakit.report.parts import Plot, Results, Section
from mvakit.report.wording import measured, number

ORDER = 80


def sections(results: Results) -> Iterator[Section]:
    if not (studies := results.get("studies")):
        return
    items: list[Any] = [f"These are of {studies['method']}, on the first fold."]
    if control := studies.get("shuffled_labels"):
        items.append(
            f"Trained {len(control['points'])} times on shuffled labels, it reaches a held-out "
            f"{studies['metric']} of {measured(control['value'], control['error'])}. Chance is "
            f"{number(control['chance'])}."
        )
    if "learning_curve" in studies:
        items.append(_learning_curve(studies["learning_curve"], studies["metric"]))
    if "complexity" in studies:
        items.append(_complexity(studies["complexity"], studies["metric"]))
    if "boundary" in studies:
        items.append(_boundary(studies["boundary"], results["classes"]))
    yield Section("Studies", items)


def _both_sides(x: Any, points: list[Any], metric: str) -> Any:
    figure, axes = drawing.canvas()
    for side in ("training", "held_out"):
        y, error = (drawing.values([p[key] for p in points]) for key in (side, f"{side}_error"))
        axes.errorbar(x, y, error, fmt="o-", linewidth=1, label=side.replace("_", " "))
    axes.set_ylabel(metric)
    return figure, axes


def _learning_curve(study: dict[str, Any], metric: str) -> Plot:
    figure, axes = _both_sides(
        [point["events"] for point in study["points"]], study["points"], metric
    )
    caption = "Learning curve. There are too few events to extrapolate it."
    if further := study.get("extrapolation"):
        x, y, error = (drawing.values(further[key]) for key in ("events", "value", "error"))
        axes.plot(x, y, "--", color=drawing.colour(1), linewidth=1, label="power law")
        axes.fill_between(x, y - error, y + error, color=drawing.colour(1), alpha=0.2, linewidth=0)
        caption = (
            "Learning curve, extrapolated as a + b·n^(−c). Its points share their test events."
        )
    axes.set(xscale="log", xlabel="Training events")
    axes.legend()
    return Plot("learning_curve", figure, caption)


def _complexity(study: dict[str, Any], metric: str) -> Plot:
    places = range(len(study["values"]))
    figure, axes = _both_sides(places, study["points"], metric)
    axes.set_xticks(places, [str(value) for value in study["values"]])
    axes.set_xlabel(study["option"])
    axes.legend()
    return Plot("complexity", figure, "Where the two part, the model learns its training events.")


def _boundary(study: dict[str, Any], classes: list[str]) -> Plot:
    figure, axes = drawing.canvas()
    (x, y), scores = drawing.values(study["axes"]), drawing.values(study["scores"])
    if np.ptp(x) > 0 and np.ptp(y) > 0:
        shades: Any = {"cmap": "RdBu", "vmin": 0, "vmax": 1, "alpha": 0.6} if classes else {}
        figure.colorbar(axes.pcolormesh(x, y, scores, rasterized=True, **shades), label="Score")
        if classes and scores.min() < 0.5 < scores.max():
            axes.contour(x, y, scores, [0.5], colors="black", linewidths=1)
        axes.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    points, labels = drawing.values(study["events"]["values"]), np.array(study["events"]["y"])
    for k, name in enumerate(classes):
        shade = drawing.class_colour(k, 2)
        own = points[labels == k]
        axes.scatter(own[:, 0], own[:, 1], s=6, c=shade, linewidths=0, label=drawing.short(name))
        axes.legend(markerscale=2, frameon=True)
    axes.set(xlabel=drawing.short(study["features"][0]), ylabel=drawing.short(study["features"][1]))
    return Plot("boundary", figure, "The score, averaged over the other features.")
