"""How training went, and which features matter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from mvakit.report import drawing
from mvakit.report.parts import Plot, Results, Section

ORDER = 50


def sections(results: Results) -> Iterator[Section]:
    methods = results["methods"]
    losses = [
        _loss(n, m["details"]["loss"]) for n, m in methods.items() if m["details"].get("loss")
    ]
    if losses:
        yield Section("Training", losses)
    plots = [_permutation(n, m) for n, m in methods.items() if m.get("permutation")]
    plots += [_importance(n, m) for n, m in methods.items() if m["details"].get("importance")]
    if plots and len(results["features"]) > 1:
        advice = (
            "Correlated features share their importance, and one can stand in for another, so a "
            "low value does not show that a feature is useless. To know, train without it."
        )
        yield Section("Feature importance", [advice, *plots])


def _loss(name: str, loss: dict[str, Any]) -> Plot:
    figure, axes = drawing.canvas(height=3.2)
    for side in ("training", "validation"):
        if loss.get(side):
            steps = np.arange(1, len(loss[side]) + 1)
            axes.plot(steps, drawing.values(loss[side]), label=side, marker="o" * (len(steps) < 20))
    if loss.get("best"):
        axes.axvline(loss["best"], color=drawing.GREY, linewidth=0.8, linestyle=":", label="best")
    if 0 < 30 * axes.dataLim.ymin < axes.dataLim.ymax:
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.set(xlabel=loss["unit"].capitalize(), ylabel="Loss")
    axes.legend()
    return Plot(f"loss_{name}", figure, f"{name}: loss in the first fold.")


def _permutation(name: str, figures: dict[str, Any]) -> Plot:
    found = figures["permutation"]
    figure, axes = drawing.bars(found["features"], found["values"], found["errors"])
    axes.set_xlabel("Loss in AUC" if "auc" in figures else "Rise in RMSE")
    return Plot(f"permutation_{name}", figure, f"{name}: the cost of shuffling one feature.")


def _importance(name: str, figures: dict[str, Any]) -> Plot:
    found = figures["details"]["importance"]
    figure, axes = drawing.bars(figures["columns"], found["values"])
    axes.set_xlabel(found["measure"][:1].upper() + found["measure"][1:])
    return Plot(f"importance_{name}", figure, f"{name}: importance by {found['measure']}.")
