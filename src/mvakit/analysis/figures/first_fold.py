"""Checks of one fold model: its training against its held-out events, and what it relies on.

Pooling the folds would count each event on both sides.
"""

from typing import Any

import numpy as np

from mvakit.analysis.dataset import Dataset, balanced
from mvakit.analysis.figures.bins import edges_for, shape
from mvakit.analysis.metric import has_all_classes, metric
from mvakit.analysis.scheme import Scheme
from mvakit.analysis.training import Trained
from mvakit.arrays import Array, Float64, Int64
from mvakit.stats import ks_test

_SIGNIFICANT_P, _SIGNIFICANT_GAP = 0.01, 3.0
_STRONG = 0.8  # of the held-out shortfall in AUC, or of the mean square error, gone in training
_MOST_EVENTS = 100_000
_PERMUTED_EVENTS, _PERMUTED_FEATURES, _PERMUTED_SCORINGS = 20_000, 100, 600_000


def overtraining(events: Dataset, scheme: Scheme, trained: Trained) -> dict[str, Any] | None:
    n_classes = len(events.classes)
    sides = []
    for rows in (scheme.training_rows(events, 0), scheme.held_out_rows(events, 0)):
        rows = _thinned(rows, _MOST_EVENTS)
        y, w = events.y[rows], events.weight[rows]
        if not (has_all_classes(y, w, n_classes) if n_classes else w.sum() > 0):
            return None
        x = events.matrix(trained.model.inputs.features, rows)
        sides.append((y, trained.model.predictors[0].score(x), w))
    training, held_out = (metric(*side, n_classes) for side in sides)
    gap = (training.value - held_out.value) * (1 if n_classes else -1)
    gap_error = float(np.hypot(training.error, held_out.error))
    seen, unseen = (_compared(events.classes, *side) for side in sides)
    everything = [np.concatenate(column) for column in zip(*unseen.values(), strict=True)]
    edges = (
        np.linspace(0, 1, 26) if n_classes else edges_for(everything[0], everything[1], 25, 0.02)
    )
    groups = {}
    for name in seen:
        (a, weight_a), (b, weight_b) = seen[name], unseen[name]
        groups[name] = {
            **ks_test(a, b, weight_a, weight_b)._asdict(),
            "training": shape(a, weight_a, edges),
            "held_out": shape(b, weight_b, edges),
        }
    pvalue = min(min(group["pvalue"] for group in groups.values()) * len(groups), 1.0)
    left = (
        (1 - training.value, 1 - held_out.value)
        if n_classes
        else (training.value**2, held_out.value**2)
    )
    level = "none"
    if pvalue < _SIGNIFICANT_P or gap > _SIGNIFICANT_GAP * gap_error:
        strong = gap > _SIGNIFICANT_GAP * gap_error and left[0] < (1 - _STRONG) * left[1]
        level = "strong" if strong else "mild"
    return {
        "level": level,
        "pvalue": pvalue,
        "training": training.value,
        "held_out": held_out.value,
        "gap": gap,
        "gap_error": gap_error,
        "edges": edges,
        "groups": groups,
    }


def _compared(classes: tuple[str, ...], y: Array, scores: Float64, w: Float64) -> dict[str, Any]:
    """The values and weights whose distribution training should not have changed."""
    if len(classes) == 2:
        return {name: (scores[y == k, 0], w[y == k]) for k, name in enumerate(classes)}
    if classes:
        return {"all classes": (scores[np.arange(len(y)), y], balanced(y, w))}
    return {"residual": (scores[:, 0] - y, w)}


def permutation_importance(
    events: Dataset, scheme: Scheme, trained: Trained
) -> dict[str, Any] | None:
    """How much worse the held-out metric gets when one feature is shuffled among the events."""
    if len(trained.features) > _PERMUTED_FEATURES:
        return None
    most = min(_PERMUTED_EVENTS, _PERMUTED_SCORINGS // (3 * len(trained.features)))
    rows = _thinned(scheme.held_out_rows(events, 0), most)
    inputs, n_classes = trained.model.inputs, len(events.classes)
    x, y, w = events.matrix(inputs.features, rows), events.y[rows], events.weight[rows]

    def judged(x: Array) -> float:
        return metric(y, trained.model.predictors[0].score(x), w, n_classes).value

    intact, rng = judged(x), np.random.default_rng(scheme.rule.seed)
    losses = np.empty((len(trained.features), 3))
    for (k, repeat), _ in np.ndenumerate(losses):
        shuffled, span = x.copy(), inputs.spans[trained.features[k]]
        shuffled[:, span] = x[rng.permutation(len(x)), span]
        losses[k, repeat] = (intact - judged(shuffled)) * (1 if n_classes else -1)
    spread = losses.std(axis=1, ddof=1)
    return {"features": trained.features, "values": losses.mean(axis=1), "errors": spread}


def _thinned(rows: Int64, most: int) -> Int64:
    return (
        rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, False))
    )
