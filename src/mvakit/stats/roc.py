"""The ROC curve and its area, with uncertainties. `y` is 1 for signal and 0 for background."""

from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Float64
from mvakit.stats.inputs import Scored, check_between, scored
from mvakit.stats.weighted import Estimate, distinct, variance_of_mean


class Roc(NamedTuple):
    """The efficiencies of `score >= threshold`, from 0 at an infinite threshold to 1."""

    background: Float64
    signal: Float64
    thresholds: Float64


def roc_curve(y: Any, score: Any, weight: Any = None) -> Roc:
    """One point for each distinct score. With negative weights it need not be monotonic."""
    return _curve(scored(y, score, weight))


def roc_auc(y: Any, score: Any, weight: Any = None) -> Estimate:
    """The weighted share of signal-background pairs in the right order, ties counting half.

    The error is DeLong's (Biometrics 44, 837), with each event's term scaled by its weight.

    >>> roc_auc([1, 1, 0, 0, 0], [0.9, 0.5, 0.7, 0.6, 0.1], [1, 1, 1, -0.5, 1.5]).value
    0.875
    """
    events = scored(y, score, weight)
    return _mean_placement(events, _placements(events))


def auc_difference(y: Any, score_a: Any, score_b: Any, weight: Any = None) -> Estimate:
    """The AUC of `score_a` less that of `score_b`.

    Both score the same events, so their fluctuations largely cancel in the error.
    """
    a, b = scored(y, score_a, weight, "score_a"), scored(y, score_b, weight, "score_b")
    return _mean_placement(a, _placements(a) - _placements(b))


def signal_efficiency(y: Any, score: Any, weight: Any, background_efficiency: float) -> Estimate:
    """The signal efficiency where the ROC curve first reaches that background efficiency.

    The error includes that of the place of the cut, which the background sample fixes.
    """
    return signal_efficiencies(y, score, weight, [background_efficiency])[0]


def signal_efficiencies(y: Any, score: Any, weight: Any, backgrounds: Any) -> list[Estimate]:
    """`signal_efficiency` at several background efficiencies, for the price of one sort."""
    for background in backgrounds:
        check_between("background_efficiency", background, 0, 1)
    events = scored(y, score, weight)
    roc = _curve(events)
    return [_efficiency(events, roc, background) for background in backgrounds]


def auc_terms(events: Scored) -> tuple[float, Float64]:
    """The AUC, and how far each event moves it. The squares of those terms sum to its variance."""
    placements, (signal, _, weight) = _placements(events), events
    auc = float(np.average(placements[signal], weights=weight[signal]))
    return auc, (placements - auc) * weight / np.bincount(signal, weight)[signal.astype(int)]


def _curve(events: Scored) -> Roc:
    points, index = distinct(events.score)

    def efficiency(weight: Float64) -> Float64:
        passing = np.cumsum(np.bincount(index, weight)[::-1])
        return np.append(0.0, passing / passing[-1])

    background, signal = events.weight * ~events.signal, events.weight * events.signal
    return Roc(efficiency(background), efficiency(signal), np.append(np.inf, points[::-1]))


def _placements(events: Scored) -> Float64:
    """For each event, the share of the other class with which it is in the right order."""
    _, index = distinct(events.score)

    def share_below(weight: Float64) -> Float64:
        tied = np.bincount(index, weight)
        below = np.cumsum(tied)
        return ((below - tied / 2) / below[-1])[index]

    background, signal = events.weight * ~events.signal, events.weight * events.signal
    return np.where(events.signal, share_below(background), 1 - share_below(signal))


def _mean_placement(events: Scored, placements: Float64) -> Estimate:
    signal, weight = events.signal, events.weight
    mean = float(np.average(placements[signal], weights=weight[signal]))
    variance = sum(variance_of_mean(placements[c] - mean, weight[c]) for c in (signal, ~signal))
    return Estimate(mean, variance**0.5)


def _efficiency(events: Scored, roc: Roc, background: float) -> Estimate:
    value, threshold = _crossing(roc, background)
    signal, weight, passes = events.signal, events.weight, events.score >= threshold
    # An event tied at the threshold passes with the probability that lands on the curve's point.
    tied = events.score == threshold
    at = np.flatnonzero(roc.thresholds[1:] == threshold)[0]
    step = roc.background[at + 1] - roc.background[at]
    share = np.where(tied, (background - roc.background[at]) / step, passes)
    spread = variance_of_mean(share[~signal] - background, weight[~signal]) ** 0.5
    low, high = max(background - spread, 0.0), min(background + spread, 1.0)
    moved = (_crossing(roc, high)[0] - _crossing(roc, low)[0]) / 2
    variance = variance_of_mean(share[signal] - value, weight[signal]) + moved**2
    return Estimate(value, variance**0.5)


def _crossing(roc: Roc, background: float) -> tuple[float, float]:
    """The signal efficiency and threshold where the curve first passes a background efficiency."""
    after = int(np.argmax(roc.background > background))
    if not after:
        return 1.0, float(roc.thresholds[-1])
    segment = slice(after - 1, after + 1)
    value = np.interp(background, roc.background[segment], roc.signal[segment])
    return float(value), float(roc.thresholds[after])
