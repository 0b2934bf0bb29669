"""Which features were chosen, how steadily, and how many are needed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from mvakit.report import drawing
from mvakit.report.parts import Code, Plot, Results, Section
from mvakit.stats.stability import kuncheva_index

ORDER = 60
_MOST_SHOWN = 30


def sections(results: Results) -> Iterator[Section]:
    for name, method in results["methods"].items():
        if selection := method.get("selection"):
            ranking = _ranking(selection["folds"])
            plots = [_places(name, selection["folds"], ranking), _curve(name, selection)]
            size = max(map(len, selection["folds"]))
            advice = (
                "The features chosen earliest and most often are below. All events had a say in "
                "this list, so figures from training on it alone would be optimistic."
            )
            listed = Code("\n".join(ranking[:size]))
            yield Section(
                f"Features chosen for {name}", [_stability(selection), *plots, advice, listed]
            )


def _ranking(folds: list[list[str]]) -> list[str]:
    """By mean place, where not being chosen counts as the place after the last."""
    points: dict[str, int] = {}
    size = max(map(len, folds))
    for chosen in folds:
        for place, feature in enumerate(chosen):
            points[feature] = points.get(feature, 0) + size - place
    return sorted(points, key=lambda feature: -points[feature])


def _stability(selection: dict[str, Any]) -> str:
    folds, candidates = selection["folds"], len(selection["features"])
    sizes = " to ".join(map(str, sorted({min(map(len, folds)), max(map(len, folds))})))
    text = f"The {selection['method']} selector chose {sizes} of {candidates} features"
    if (index := kuncheva_index(folds, candidates)) is None:
        return f"{text}, on the training events alone."
    verdict = "stable" if index >= 0.75 else "partly stable" if index >= 0.5 else "unstable"
    return (
        f"{text} anew in each of {len(folds)} folds. The choice is {verdict}: Kuncheva's index is "
        f"{index:.2f}, where 1 is full agreement and 0 that of random choices. Folds share most "
        "of their training events, so independent samples would agree less."
    )


def _places(name: str, folds: list[list[str]], ranking: list[str]) -> Plot:
    shown = ranking[:_MOST_SHOWN]
    figure, axes = drawing.canvas(height=max(3.2, 0.8 + 0.2 * len(shown)))
    labels = []
    for row, feature in enumerate(shown):
        places = [chosen.index(feature) + 1 for chosen in folds if feature in chosen]
        axes.plot([min(places), max(places)], [row, row], color=drawing.GREY, linewidth=1)
        found, counts = np.unique(places, return_counts=True)
        axes.scatter(found, [row] * len(found), 60 * counts / len(folds), drawing.SIGNAL, zorder=3)
        labels.append(f"{drawing.short(feature)} ({len(places)}/{len(folds)})")
    axes.set_yticks(range(len(shown)), labels)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Place in the ranking", ylim=(len(shown) - 0.4, -0.6))
    caption = "Each feature's places, and the folds that chose it. A larger dot is more folds."
    return Plot(f"ranking_{name}", figure, caption)


def _curve(name: str, selection: dict[str, Any]) -> Plot:
    curve = selection["curve"]
    figure, axes = drawing.canvas(height=3.2)
    values, errors = drawing.values(curve["value"]), drawing.values(curve["error"])
    axes.errorbar(curve["n_features"], values, errors, fmt="o-", elinewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Number of features", ylabel=curve["metric"])
    caption = (
        f"{name} trained on the first fold's leading features, and judged on that fold's held-out "
        "events. All points use the same events, so their errors are correlated."
    )
    return Plot(f"features_needed_{name}", figure, caption)
