"""ROC curves, working points and confusion matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mvakit.report import drawing
from mvakit.report.parts import Plot, Results, Section, Table
from mvakit.report.wording import measured, percent

ORDER = 30
_MOST_CURVES = 20


def sections(results: Results) -> Iterator[Section]:
    name = results["leading"]
    figures = results["methods"][name]
    if "working_points" in figures:
        curves = [_roc(results["methods"], "roc", "Out of fold."), _rejection(results)]
        yield Section("Separation", [*curves, *_working_points(results)])
    elif "by_class" in figures:
        roc = _roc(figures["by_class"], "roc", f"{name}: each class against the rest.")
        yield Section("Separation", [_confusion(results), roc, _by_class(name, figures)])


def _line(index: int) -> dict[str, Any]:
    return {"color": drawing.colour(index), "linestyle": "-" if index < 10 else "--"}


def _roc(curves: dict[str, Any], name: str, caption: str) -> Plot:
    figure, axes = drawing.canvas()
    for k, (label, found) in enumerate(list(curves.items())[:_MOST_CURVES]):
        label = f"{drawing.short(label, 20)}: {measured(found['auc'], found['auc_error'])}"
        axes.plot(found["roc"]["background"], found["roc"]["signal"], label=label, **_line(k))
    axes.plot([0, 1], [0, 1], color=drawing.GREY, linewidth=0.7, linestyle=":")
    axes.set(
        xlabel="Background efficiency", ylabel="Signal efficiency", xlim=(0, 1), ylim=(0, 1.01)
    )
    axes.legend(title="AUC", loc="lower right", fontsize=8.5 if len(curves) <= 10 else 7)
    return Plot(name, figure, f"ROC curves. {caption}")


def _rejection(results: Results) -> Plot:
    figure, axes = drawing.canvas()
    least = max(0.5 / results["class_totals"][0]["effective_size"], 1e-4)
    for k, (name, found) in enumerate(list(results["methods"].items())[:_MOST_CURVES]):
        background, signal = (drawing.values(found["roc"][key]) for key in ("background", "signal"))
        axes.plot(background.clip(least / 10), signal, label=drawing.short(name, 20), **_line(k))
        if name == results["leading"]:
            keys = ("background_efficiency", "signal_efficiency", "signal_efficiency_error")
            x, y, error = ([point[key] for point in found["working_points"]] for key in keys)
            axes.errorbar(x, y, drawing.values(error), fmt="o", color=drawing.colour(k))
    axes.set(xscale="log", xlim=(min(least, 0.005), 1), ylim=(0, 1.01))
    axes.set(xlabel="Background efficiency", ylabel="Signal efficiency")
    return Plot(
        "roc_log", figure, f"The same at tight cuts, with {results['leading']}'s working points."
    )


def _working_points(results: Results) -> Iterator[Table]:
    name = results["leading"]
    figures = results["methods"][name]
    points = figures["working_points"]

    def row(label: str, points: list[Any], key: str) -> list[str]:
        return [label, *(percent(point[key], point[f"{key}_error"]) for point in points)]

    rows = [row(n, m["working_points"], "signal_efficiency") for n, m in results["methods"].items()]
    yield Table(
        ["Background efficiency", *(percent(point["background_efficiency"]) for point in points)],
        [*rows, row(f"Purity with {name}", points, "purity")],
        "Signal efficiency at fixed background efficiency. Purity is at the yields as given.",
    )
    if "confusion" in figures:
        cells = zip(
            results["classes"], figures["confusion"], figures["confusion_error"], strict=True
        )
        yield Table(
            ["True class", "Score below 0.5", "0.5 or above"],
            [[label, *map(percent, shares, errors)] for label, shares, errors in cells],
            f"Confusion matrix of {name}.",
        )


def _confusion(results: Results) -> Plot:
    figure, axes = drawing.canvas()
    cells = np.array(results["methods"][results["leading"]]["confusion"])
    drawing.matrix(axes, cells, results["classes"], results["classes"])
    axes.set(xlabel="Class with the highest score", ylabel="True class")
    return Plot("confusion", figure, f"Confusion matrix of {results['leading']}, in % of each row.")


def _by_class(name: str, figures: dict[str, Any]) -> Table:
    rows = [
        [
            label,
            *(measured(c[key], c[f"{key}_error"]) for key in ("auc", "precision", "recall", "f1")),
        ]
        for label, c in figures["by_class"].items()
    ]
    return Table(
        ["Class", "AUC", "Precision", "Recall", "F1"], rows, f"{name}, at equal class totals."
    )
