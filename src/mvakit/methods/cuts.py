"""Rectangular cuts: the best box at each signal efficiency."""

import re
from collections.abc import Sequence
from numbers import Integral, Real
from typing import ClassVar

import numpy as np
from scipy.optimize import isotonic_regression

from mvakit.arrays import Array, Float64, Int64
from mvakit.errors import Error
from mvakit.methods import moments
from mvakit.methods.base import Classifier
from mvakit.methods.box_search import DiscretisedEvents, best_box
from mvakit.methods.constraints import Constraints, Interval, SearchSpace
from mvakit.methods.data import TrainingSet
from mvakit.model.model import ScoreKind
from mvakit.predictors.base import Predictor
from mvakit.predictors.boxes import Boxes
from mvakit.records.details import CutBox, Details
from mvakit.runtime.threads import parallel
from mvakit.stats.weighted import mean_with_error

_NESTED_EFFICIENCIES = np.append(np.arange(2, 100, 2), 99) / 100
_FIRST_LEVEL = 34  # the index of 70%: this box is found first, and the others nest around it
_FEW_BINS = 16
_ROUNDING_MARGIN = 1 - 1e-12  # so that an efficiency that is met exactly counts as met
_NEEDS_NO_BRACKETS = re.compile(r"[\w.]+(\[\d+\])*|`[^`]*`|\w*\([^()]*\)")


class RectangularCuts(Classifier):
    """Rectangular cuts that keep a given fraction of the signal with the least background.

    `selections_` gives the best box of cuts found at each of `efficiencies`. The score comes
    from a second family of boxes, which are nested, so that any cut on the score is itself a
    box. A missing value fails any cut on its feature. It takes two classes only.

    Parameters
    ----------
    efficiencies : sequence of float, default=(0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
        The signal efficiencies of the boxes in `selections_`.
    max_bins : int, default=200
        Each feature is divided into up to this many bins of equal weight. Cuts lie between the
        bins, on round numbers.
    n_jobs : int or None, default=None
        The number of threads. None uses the cores that the job was given.

    Attributes
    ----------
    selections_ : dict of float to str
        For each efficiency, its box as an expression to paste into an analysis file or ROOT.
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import RectangularCuts
    >>> x, y = [[1.0], [2.0], [3.0], [4.0], [7.0], [8.0]], [0, 0, 1, 1, 1, 0]
    >>> RectangularCuts(efficiencies=[0.9]).fit(x, y).selections_
    {0.9: 'x0 >= 2.5 && x0 <= 7.5'}
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "efficiencies": ["array-like"],
        "max_bins": [Interval(Integral, 2, 255, closed="both")],
        "n_jobs": [Integral, None],
    }
    _score_kind: ClassVar[ScoreKind] = "rank"
    _multiclass = False
    _takes_missing = True
    _search_space: ClassVar[SearchSpace] = {"max_bins": [25, 50, 100, 200]}

    def __init__(
        self,
        *,
        efficiencies: Sequence[float] = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95),
        max_bins: int = 200,
        n_jobs: int | None = None,
    ) -> None:
        self.efficiencies = efficiencies
        self.max_bins = max_bins
        self.n_jobs = n_jobs

    def _check_options(self) -> None:
        super()._check_options()
        if not all(
            isinstance(efficiency, Real) and 0 < float(efficiency) <= 1
            for efficiency in self.efficiencies
        ):
            raise Error(f"efficiencies lie above 0 and up to 1, unlike {self.efficiencies!r}.")

    def _train(self, data: TrainingSet) -> Predictor:
        edges = [_bin_edges(column, data.w, self.max_bins) for column in data.x.T]
        events = _bin_events(data, edges)
        nested = _best_nested_boxes(events)
        best = parallel(
            lambda efficiency: _best_single_box(events, efficiency, nested), self.efficiencies
        )
        self._best_boxes = [_as_predictor([box], events, edges) for box in best]
        names = data.column_names
        self.selections_ = {
            float(efficiency): _as_expression(box, names)
            for efficiency, box in zip(self.efficiencies, self._best_boxes, strict=True)
        }
        return _score_by_purity(_as_predictor([*nested, events.full_box], events, edges), data)

    def _details(self, held_out: TrainingSet) -> Details:
        boxes = []
        for aim, box in zip(map(float, self.efficiencies), self._best_boxes, strict=True):
            passes = box.score(held_out.x)[:, 0] > 0
            background, signal = (
                list(mean_with_error(passes[in_class], held_out.w[in_class]))
                for in_class in (held_out.y == 0, held_out.y == 1)
            )
            selection = self.selections_[aim]
            boxes.append(CutBox(aim=aim, selection=selection, background=background, signal=signal))
        return {"boxes": boxes}


def _bin_edges(column: Array, w: Float64, bins: int) -> Float64:
    """Bin edges at round numbers on which no event lies.

    The outer two are infinite, unless the feature has missing values.
    """
    values, _, abs_totals = moments.distinct_values(column, w)
    if not len(values):
        return np.array([-np.inf, np.inf])
    inner = np.array(list(map(_roundest, *moments.values_around_edges(values, abs_totals, bins))))
    if len(values) > bins and len(inner):  # move each edge to a rounder number nearby
        steps = np.diff([values[0], *inner, values[-1]])
        reach = np.minimum(steps[:-1], steps[1:]) * 0.98
        rounder = np.array(list(map(_roundest, inner - reach, inner + reach)))
        inner = np.where(np.isin(rounder.astype(np.float32), values), inner, rounder)
    if np.isfinite(column).all():
        return np.array([-np.inf, *inner, np.inf])
    # In the user's files a missing value may be a marker such as -999, which must fail the cut too.
    margin = max(min(0.01 * np.ptp(values), 0.5), 1e-3 * np.abs(values).max()) or 0.5
    low, high = values[0], values[-1]
    return np.array([_roundest(low - margin, low), *inner, _roundest(high, high + margin)])


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits in the central half of the interval."""
    middle = (low + high) / 2
    candidates = (0.0, *(float(f"{middle:.{digits}e}") for digits in range(17)))
    return next(value for value in candidates if abs(value - middle) <= (high - low) / 4)


def _bin_events(data: TrainingSet, edges: list[Float64]) -> DiscretisedEvents:
    bins = np.empty(data.x.shape, np.uint8)
    has_missing = np.asarray(~np.isfinite(data.x).all(axis=0))
    last_bin = np.array([len(bounds) - 2 for bounds in edges]) + has_missing
    for j, column in enumerate(data.x.T):
        bins[:, j] = np.where(
            np.isfinite(column), np.searchsorted(edges[j][1:-1], column), last_bin[j]
        )
    return DiscretisedEvents(bins, data.y.astype(np.int32), data.w.copy(), last_bin, has_missing)


def _best_nested_boxes(events: DiscretisedEvents) -> list[Int64]:
    """The nested boxes, from the tightest to the loosest.

    If the features take few values, the first box may need useless cuts to reach its efficiency,
    and all tighter boxes would inherit them. In that case several efficiencies are tried as the
    first, and the family with the largest ROC area is kept.
    """
    if np.median(events.last_bin) >= _FEW_BINS:
        return _nested_boxes(events, _FIRST_LEVEL)

    def roc_area(boxes: list[Int64]) -> float:
        kept = [
            np.zeros(2),
            *(events.within(box).class_totals() for box in boxes),
            events.class_totals(),
        ]
        background, signal = np.transpose(kept)
        return float(np.diff(background) @ (signal[1:] + signal[:-1]))

    first_levels = range(14, len(_NESTED_EFFICIENCIES), 5)  # 30%, 40%, and so on
    return max(parallel(lambda first: _nested_boxes(events, first), first_levels), key=roc_area)


def _nested_boxes(events: DiscretisedEvents, first: int) -> list[Int64]:
    """A box for each of `_NESTED_EFFICIENCIES`, starting at the index `first`.

    Each further box is searched for between the nearest tighter and looser boxes found so far.
    """
    min_signal = _NESTED_EFFICIENCIES * events.class_totals()[1] * _ROUNDING_MARGIN

    def between(
        kept: DiscretisedEvents, inner: Int64, outer: Int64, levels: range, index: int
    ) -> list[Int64]:
        if not levels:
            return []
        box, _ = best_box(kept, min_signal[levels[index]], outer, inner, outer)
        tighter, looser = levels[:index], levels[index + 1 :]
        return [
            *between(kept.within(box), inner, box, tighter, len(tighter) * 2 // 3),
            box,
            *between(kept, box, outer, looser, len(looser) // 2),
        ]

    return between(
        events, events.empty_box, events.full_box, range(len(_NESTED_EFFICIENCIES)), first
    )


def _best_single_box(events: DiscretisedEvents, efficiency: float, nested: list[Int64]) -> Int64:
    """The best box without nesting, from searches that start at no cuts and at two nested boxes."""
    min_signal = efficiency * events.class_totals()[1] * _ROUNDING_MARGIN
    index = np.searchsorted(_NESTED_EFFICIENCIES, efficiency)
    starts = [events.full_box, *nested[index : index + 6 : 5]]
    found = [
        best_box(events, min_signal, start, events.empty_box, events.full_box) for start in starts
    ]
    return min(found, key=lambda pair: pair[1])[0]


def _as_predictor(boxes: list[Int64], events: DiscretisedEvents, edges: list[Float64]) -> Boxes:
    """Convert boxes from bins to feature values. Each box scores its position, counted from 1."""
    lower, upper = np.full((2, len(boxes), len(edges)), [[[-np.inf]], [[np.inf]]])
    for k, box in enumerate(boxes):
        for j in np.flatnonzero((box != events.full_box).any(axis=0)):
            lower[k, j], upper[k, j] = edges[j][box[0, j]], edges[j][box[1, j] + 1]
    return Boxes(lower, upper, np.arange(1, len(boxes) + 1, dtype=np.float64))


def _score_by_purity(nested: Boxes, data: TrainingSet) -> Boxes:
    """Score the shell between each box and the next by its purity.

    The scores are adjusted so that a tighter shell always scores strictly higher.
    """
    used, shell = np.unique(nested.score(data.x)[:, 0].astype(int) - 1, return_inverse=True)
    used[-1] = len(nested.values) - 1  # the loosest shell takes in all that is left
    signal, background = (np.maximum(np.bincount(shell, data.w * (data.y == k)), 0) for k in (1, 0))
    total = signal + background + 1e-9
    purity = isotonic_regression((signal + 0.5e-9) / total, weights=total, increasing=False).x
    tightness = 1 - (np.arange(len(used)) + 0.5) / len(used)
    return Boxes(nested.lower[used], nested.upper[used], 0.98 * purity + 0.02 * tightness)


def _as_expression(box: Boxes, names: list[str]) -> str:
    cuts = []
    for name, low, high in zip(names, box.lower[0].tolist(), box.upper[0].tolist(), strict=True):
        operand = name if _NEEDS_NO_BRACKETS.fullmatch(name) else f"({name})"
        for sign, bound in ((">=", low), ("<=", high)):
            if np.isfinite(bound):
                cuts.append(f"{operand} {sign} {bound!r}".removesuffix(".0"))
    return " && ".join(cuts) or "1"
