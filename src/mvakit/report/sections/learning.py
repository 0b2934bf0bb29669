"""How training went, and which features matter."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from mvakit.records.details import Importance, LossCurve
from mvakit.records.run import RunRecord
from mvakit.records.training import PermutationImportance
from mvakit.report import drawing
from mvakit.report.parts import Plot, Section
from mvakit.stats.metrics import Metric, metric_for

ORDER = 50


def sections(results: RunRecord) -> Iterator[Section]:
    methods = results["methods"]
    loss_plots = [
        _loss_plot(name, loss)
        for name, method in methods.items()
        if (loss := method["details"].get("loss"))
    ]
    if loss_plots:
        yield Section("Training", loss_plots)
    plots = [
        _permutation_plot(name, permutation, metric_for(len(results["classes"])))
        for name, method in methods.items()
        if (permutation := method.get("permutation"))
    ]
    plots += [
        _importance_plot(name, importance, method["columns"])
        for name, method in methods.items()
        if (importance := method["details"].get("importance"))
    ]
    if plots and len(results["features"]) > 1:
        advice = (
            "Correlated features share their importance, and one can stand in for another, so a "
            "low value does not show that a feature is useless. To find out, train without it."
        )
        yield Section("Feature importance", [advice, *plots])


def _loss_plot(name: str, loss: LossCurve) -> Plot:
    figure, axes = drawing.new_figure(height=3.2)
    for label, curve in (("training", loss["training"]), ("validation", loss.get("validation"))):
        if curve:
            steps = np.arange(1, len(curve) + 1)
            marker = "o" if len(steps) < 20 else ""
            axes.plot(steps, drawing.as_array(curve), label=label, marker=marker)
    if best := loss.get("best"):
        axes.axvline(best, color=drawing.GREY, linewidth=0.8, linestyle=":", label="best")
    if 0 < 30 * axes.dataLim.ymin < axes.dataLim.ymax:
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.set(xlabel=loss["unit"].capitalize(), ylabel="Loss")
    axes.legend()
    return Plot(f"loss_{name}", figure, f"{name}: loss in the first fold.")


def _permutation_plot(name: str, record: PermutationImportance, metric: Metric) -> Plot:
    figure, axes = drawing.bar_chart(record["features"], record["values"], record["errors"])
    axes.set_xlabel(f"{'Drop' if metric.direction > 0 else 'Rise'} in {metric.name}")
    caption = f"{name}: how much worse it does when one feature is shuffled among the events."
    return Plot(f"permutation_{name}", figure, caption)


def _importance_plot(name: str, importance: Importance, columns: list[str]) -> Plot:
    measure = importance["measure"]
    figure, axes = drawing.bar_chart(columns, importance["values"])
    axes.set_xlabel(measure[:1].upper() + measure[1:])
    return Plot(f"importance_{name}", figure, f"{name}: importance by {measure}.")
