"""Shrink an ensemble to a budget of trees.

Members are chosen one by one, each time the one that brings the scores of the validation events
nearest to the whole ensemble's. Labels play no part in that, so the same events give a fair
measure of what is lost.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

from mvakit.arrays import Float64
from mvakit.methods.data import TrainingSet
from mvakit.predictors.forest import Forest
from mvakit.predictors.trees.assemble import assemble, trees_of
from mvakit.stats.inputs import scored
from mvakit.stats.roc import auc_terms

_MOST_VALUES = 1 << 23  # trees times outputs times the events that choose them
_PRIOR_EVENTS = 10.0  # with about this few, the weights that training gave are trusted instead


class Shrunk(NamedTuple):
    forest: Forest
    details: dict[str, Any]


def shrink(
    forest: Forest,
    validation: TrainingSet,
    max_trees: int,
    link: Literal["none", "logistic"],
    averaged: bool,
) -> Shrunk:
    """Bagged trees are `averaged` anew. Boosted ones get new factors, and none is negative, so
    that a monotonic ensemble stays so. With a logistic `link` the outputs are log-odds.
    """
    if forest.n_trees <= max_trees:
        return Shrunk(forest, {})
    most = max(_MOST_VALUES // (forest.n_trees * forest.n_outputs), 1000)
    sample = validation.take(slice(None, None, -(-len(validation) // most)))
    values, share = _member_values(forest, sample), np.abs(sample.w) / np.abs(sample.w).sum()
    means = np.zeros(values.shape[:2]) if averaged else np.einsum("tke,e->tk", values, share)
    values = ((values - means[..., None]) * np.sqrt(share)).reshape(forest.n_trees, -1)
    with threadpool_limits(1):  # the last bit from BLAS depends on its threads
        if averaged:
            factors = _for_an_average(values, max_trees)
        else:
            factors = _for_a_sum(values, max_trees, _PRIOR_EVENTS * np.sum(share**2))
        base = forest.base + (1 - factors) @ means
    kept = [
        tree._replace(value=factor * np.asarray(tree.value))
        for tree, factor in zip(trees_of(forest), factors, strict=True)
        if factor
    ]
    small = assemble(kept, forest.n_features, base, intervals=forest.intervals)
    return Shrunk(small, _loss(forest, small, validation, link))


def _member_values(forest: Forest, events: TrainingSet) -> Float64:
    """Trees by outputs by events."""
    values = np.zeros((forest.n_trees, forest.n_outputs, len(events)))
    for tree, leaves in enumerate(forest.leaves(events.x).T):
        first = forest.output[tree]
        values[tree, first : first + forest.value.shape[1]] = forest.value[leaves].T
    return values


def _for_an_average(values: Float64, budget: int) -> Float64:
    """Each member is the one whose deviation from the mean best cancels those of the others."""
    deviations = values - values.mean(axis=0)
    distance, factors = np.sum(deviations**2, axis=1), np.zeros(len(values))
    for _ in range(budget):
        best = int(np.argmin(np.where(factors, np.inf, distance)))
        factors[best] = len(values) / budget
        distance += 2 * (deviations @ deviations[best])
    return factors


def _for_a_sum(values: Float64, budget: int, prior: float) -> Float64:
    """Forward selection for least squares, as a Cholesky factorisation that picks its pivots.

    `prior` raises the diagonal of the normal equations, which pulls each factor towards 1.
    """
    sizes = np.sum(values**2, axis=1)
    unexplained, overlap = (1 + prior) * sizes, values @ values.sum(axis=0) + prior * sizes
    rows, targets, chosen = np.zeros((budget, len(values))), np.zeros(budget), list[int]()
    usable = sizes > 1e-24 * sizes.max()
    for step in range(budget):
        if not (candidates := np.flatnonzero(usable & (overlap > 0))).size:
            break
        best = candidates[np.argmax(overlap[candidates] ** 2 / unexplained[candidates])]
        pivot = np.sqrt(unexplained[best])
        rows[step] = (values @ values[best] - rows[:step, best] @ rows[:step]) / pivot * usable
        rows[step, best], targets[step], usable[best] = pivot, overlap[best] / pivot, False
        unexplained -= rows[step] ** 2
        overlap -= rows[step] * targets[step]
        chosen.append(best)
    factors = np.zeros(len(values))
    if chosen:
        unit = np.sqrt(sizes.max())
        factors[chosen] = nnls(rows[: len(chosen), chosen] / unit, targets[: len(chosen)] / unit)[0]
    return factors


def _loss(whole: Forest, small: Forest, events: TrainingSet, link: str) -> dict[str, Any]:
    """Both score the same events, so their fluctuations largely cancel in the loss."""
    sizes = {"trees_before": whole.n_trees, "trees_after": small.n_trees, "events": len(events)}
    if events.classes and (np.bincount(events.y, events.w, events.n_classes) <= 0).any():
        return sizes
    measure = _auc if events.classes else _rmse
    (before, a), (after, b) = (measure(_scores(f, events, link), events) for f in (whole, small))
    return sizes | {
        "measure": "AUC" if events.classes else "RMSE",
        "before": before,
        "after": after,
        "loss": before - after if events.classes else after - before,
        "loss_error": float(np.sqrt(np.sum((a - b) ** 2))),
    }


def _scores(forest: Forest, events: TrainingSet, link: str) -> Float64:
    raw = forest.score(events.x)
    if link == "none":
        return raw
    return expit(raw) if forest.n_outputs == 1 else softmax(raw, axis=1)


def _auc(scores: Float64, events: TrainingSet) -> tuple[float, Float64]:
    """With more than two classes, the mean for each against the rest. Also each event's term."""
    classes = range(events.n_classes - scores.shape[1], events.n_classes)
    pairs = zip(classes, scores.T, strict=True)
    aucs, terms = zip(
        *(auc_terms(scored(events.y == k, s, events.w)) for k, s in pairs), strict=True
    )
    return float(np.mean(aucs)), np.mean(terms, axis=0)


def _rmse(scores: Float64, events: TrainingSet) -> tuple[float, Float64]:
    squares, share = (scores[:, 0] - events.y) ** 2, events.w / events.w.sum()
    rmse = float(np.sqrt(max(np.sum(share * squares), 0)))
    return rmse, share * (squares - rmse**2) / (2 * rmse or 1)
