"""The choice of a cut on a score, and the significance after it.

An array called `yields` starts with four rows: the signal yield s, its variance, the background
yield b and its variance. Any further rows are the yields of the background samples. One called
`quoted` has those four rows and a fifth: the relative error of b from the declared systematics.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from mvakit.arrays import Array, Bool, Float64, Int64
from mvakit.errors import Error, check_choice
from mvakit.runtime.memory import as_indices
from mvakit.stats.depletion import tail_weight, unseen_variance, unseen_yield
from mvakit.stats.events import select, variance_steps
from mvakit.stats.inputs import Scored, check_between, scored, scored_groups
from mvakit.stats.merit import (
    li_ma_significance,
    profiled_significance,
    punzi_merit,
    shared_significance,
    simple_significance,
)
from mvakit.stats.on_off import Peak, RegionRows, find_peak
from mvakit.stats.steady import expected_effective, smoothed_peak
from mvakit.stats.weighted import Estimate, first_passed, quantiles

MeritName = Literal[
    "asimov",
    "simple",
    "punzi",
    "purity",
    "li_ma",
    "on_off",
    "signal_efficiency",
    "background_efficiency",
]
_FIXED_EFFICIENCY_MERITS = ("signal_efficiency", "background_efficiency")
PARTS = 10  # folds of the cross-validation of a cut
_N_CANDIDATES = 2048
_NEAR_LIMIT = 2  # times min_background: so close to the limit, chance decides where the peak is
# A steady cut expects this many times min_background, so that its own events seldom set the limit.
_STEADY_MARGIN = 1.5
_STEADY_LOSS = 0.02  # of the objective, beyond three times its error


class TooFewEvents(Error):
    """No cut keeps enough background events to estimate their yield."""


@dataclass(frozen=True)
class Cut:
    """The cut `score >= threshold`. Its significance is corrected for having been maximised."""

    threshold: float
    significance: float
    error: float  # of the significance, from the sizes of the samples and the choice of the cut
    signal: float  # the yields after the cut
    signal_error: float
    background: float
    background_error: float
    signal_efficiency: float
    background_efficiency: float
    limited: bool  # whether a tighter cut looked better, but kept too few background events
    plain_significance: float = np.nan  # of the yields above, without any correction
    unseen_background: float = 0.0  # what the significance adds to b for samples that ran out
    systematic_uncertainty: float = 0.0  # of b, relative, from an analysis's systematics


class CutChoice(NamedTuple):
    cut: Cut
    tighter: float | None  # the threshold that looked better, if the cut is limited
    peak: Peak | None = None  # for observed on and off events
    # For simulated events: the cross-validated `quoted` yields behind the significance, and the
    # relative change of the background by each nuisance.
    quoted: Float64 | None = None
    shifts: Float64 | None = None


# From falling thresholds to how far each nuisance moves the background yield past them at 1σ, of
# shape (PARTS, n_nuisances, n_thresholds).
Shifts = Callable[[Float64], Float64]


def no_shifts(thresholds: Float64) -> Float64:
    return np.zeros((PARTS, 0, len(thresholds)))


@dataclass(frozen=True)
class CutEvents:
    """The rows on which a cut is chosen."""

    scored: Scored
    part: Int64  # of the cross-validation; the rows of one event share it
    sample: Int64  # numbered from 0
    cluster: Int64 | None = None  # equal for the rows of one event
    theta2: Float64 | None = None  # this and the following are as in `RegionRows`
    learned: Bool | None = None
    position: Int64 | None = None
    shifts: Shifts = no_shifts

    def take(self, rows: Any) -> "CutEvents":
        """Without the `shifts`, which belong to all rows together."""
        rows = as_indices(rows)
        optional: Any = (
            None if a is None else a[rows]
            for a in (self.cluster, self.theta2, self.learned, self.position)
        )
        return CutEvents(self.scored.take(rows), self.part[rows], self.sample[rows], *optional)

    def within(self, theta2_cut: float) -> "CutEvents":
        if self.theta2 is None:
            return self
        return replace(self.take(self.theta2 < theta2_cut), theta2=None)

    @property
    def region_rows(self) -> RegionRows:
        return RegionRows(self.scored, self.cluster, self.theta2, self.learned, self.position)

    @cached_property
    def backgrounds(self) -> dict[int, "CutEvents"]:
        """The background of each sample that has some."""
        background = ~self.scored.signal
        present = np.flatnonzero(np.bincount(self.sample.compress(background))).tolist()
        return {k: self.take(background & (self.sample == k)) for k in present}

    def tail_weight(self) -> float:
        return tail_weight(self.scored.score, self.scored.weight, self.cluster)


@dataclass(frozen=True)
class Merit:
    """A figure of merit and its parameters, as `best_cut` takes them."""

    name: MeritName = "asimov"
    background_uncertainty: float = 0.0
    sigmas: float | None = None
    alpha: float | None = None
    efficiency: float | None = None
    purity: float | None = None

    def __post_init__(self) -> None:
        check_choice("merit", self.name, get_args(MeritName))
        check_between("background_uncertainty", self.background_uncertainty, 0, include_low=True)
        on_off = self.name in ("li_ma", "on_off")
        for option, value, applies in (
            ("sigmas", self.sigmas, self.name == "punzi"),
            ("purity", self.purity, self.name == "purity"),
            ("alpha", self.alpha, on_off),
            ("efficiency", self.efficiency, self.name in _FIXED_EFFICIENCY_MERITS),
            (
                "background_uncertainty",
                self.background_uncertainty or None,
                not on_off and self.name != "simple",
            ),
        ):
            if value is not None and not applies:
                raise Error(f"{option} has no effect with the merit {self.name!r}. Remove it.")
            if value is None and applies and option in ("alpha", "efficiency"):
                raise Error(f"The merit {self.name!r} needs a value for {option}.")
            if value is not None:
                check_between(option, value, 0, 1 if option in ("efficiency", "purity") else np.inf)

    @property
    def observed(self) -> bool:
        """Whether the yields are counts in the data, and not estimates from a simulation."""
        return self.name == "on_off"

    @property
    def has_nuisances(self) -> bool:
        """Whether its significance allows for an uncertain background."""
        return self.alpha is None and self.name != "simple"

    def significance(self, s: Any, b: Any, systematic: Any = 0.0) -> Any:
        """The significance to quote: the figure of merit if it is one, and otherwise Asimov's."""
        if self.has_nuisances:
            return profiled_significance(s, b, np.hypot(self.background_uncertainty, systematic))
        if self.alpha is None:
            return simple_significance(s, b)
        n_on, n_off = (s, b) if self.name == "on_off" else (s + b, b / self.alpha)
        return li_ma_significance(n_on, n_off, self.alpha)

    def objective(self, s: Any, b: Any, systematic: Any = 0.0) -> Any:
        """What the best cut maximises."""
        if self.name == "punzi":
            return punzi_merit(s, b, self.sigmas or 3.0)
        if self.name == "purity":
            with np.errstate(divide="ignore", invalid="ignore"):
                purity = np.where(s > 0, s / (s + b), 0)
            # Any cut that is pure enough beats every one that is not.
            return np.where(purity >= (self.purity or np.inf), s, purity - 1)
        return self.significance(s, b, systematic)


def best_cut(
    y: ArrayLike,
    score: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    merit: MeritName = "asimov",
    background_uncertainty: float = 0.0,
    sigmas: float | None = None,
    alpha: float | None = None,
    efficiency: float | None = None,
    purity: float | None = None,
    min_background: float = 10.0,
    seed: int = 0,
    event_id: ArrayLike | None = None,
    sample: ArrayLike | None = None,
) -> Cut:
    """The cut `score >= threshold` that maximises a figure of merit, and its significance.

    The peak of a simple scan is too high, because it lies where the background sample fluctuated
    low. The significance returned here is corrected for that, so it is usually below the value of
    the formula for the returned yields.

    Parameters
    ----------
    y : array-like of shape (n_events,)
        1 or True for signal, 0 or False for background. For "on_off", 1 in the on region and 0 in
        the off region.
    score : array-like of shape (n_events,)
        Higher values are more signal-like. NaN is an error.
    weight : array-like of shape (n_events,), default=None
        Event weights, which may be negative if each class has a positive total. None means all 1.
        They must sum to the expected yields.
    merit : str, default="asimov"
        What to maximise, for the signal and background yields s and b that pass the cut.

        - "asimov": `asimov_significance`.
        - "simple": s/√(s+b).
        - "punzi": `punzi_merit`. The significance returned is Asimov's.
        - "purity": s/(s+b), or the signal among the cuts that reach `purity`. The significance
          returned is Asimov's.
        - "li_ma": the expected `li_ma_significance`, with n_on = s + b and n_off = b/α.
        - "on_off": the `li_ma_significance` of observed events.
        - "signal_efficiency", "background_efficiency": nothing. The cut keeps a fixed
          `efficiency`, and the significance returned is Asimov's.
    background_uncertainty : float, default=0.0
        The relative uncertainty of b, wherever the significance is Asimov's.
    sigmas : float, default=None
        For "punzi", the significance that the search aims at. None means 3.
    alpha : float, default=None
        For "li_ma" and "on_off", the exposure of the on region divided by that of the off region.
    efficiency : float, default=None
        The efficiency that "signal_efficiency" or "background_efficiency" keeps.
    purity : float, default=None
        For "purity", the purity to reach. If no cut does, the purest one is returned.
    min_background : float, default=10.0
        The smallest effective number of background events, (Σw)²/Σw², that a cut may keep. A cut at
        a fixed efficiency ignores it.
    seed : int, default=0
        The seed for the division of the events for cross-validation, or for the draws of "on_off".
    event_id : array-like of shape (n_events,), default=None
        Rows with equal ids belong to one event, and count as one in the errors, in
        `min_background` and in the cross-validation. None means that all rows are independent.
    sample : array-like of shape (n_events,), default=None
        The name or number of each row's simulated sample. Give it where the background is made of
        several, so that the cut allows for each one running out.

    Returns
    -------
    Cut
        It has the attributes `threshold`, `significance` and its `error`; the yields `signal` and
        `background` after the cut, with `signal_error` and `background_error`; `signal_efficiency`
        and `background_efficiency`; and `limited`, which is true if a tighter cut looked better but
        kept less than `min_background`. `plain_significance` is the formula's value for the
        yields, and `unseen_background` is what was added to b for samples that ran out.

    Raises
    ------
    mvakit.Error
        If no cut keeps `min_background` effective background events.

    Notes
    -----
    The threshold and the yields come from all events. The significance is cross-validated: the
    events are divided into ten random parts, each part is cut at the best threshold for the other
    nine, and the passing yields are summed. Then Z″(b)·var(b)/2 is subtracted, the bias
    from the curvature of Z in b. Where the background has few events left, the scan and the
    significance allow for one more event of its heaviest sample, and count no sample's yield as
    negative. This procedure is ours. Its remaining bias and its coverage are
    measured in `benchmarks/pseudo_experiments.py`.

    For "on_off", the peak of the scan is instead ranked among those of 1,000 random assignments of
    the events to the regions, so that without a source the significance is a standard normal. That
    holds for a score that has not learned from these regions. For one that has, use `task: on_off`.

    Examples
    --------
    >>> y = np.repeat([0, 1], 100)
    >>> cut = best_cut(y, score=np.arange(200))
    >>> cut.threshold, cut.signal, cut.background, cut.limited
    (90.0, 100.0, 10.0, True)
    """
    figure_of_merit = Merit(merit, background_uncertainty, sigmas, alpha, efficiency, purity)
    check_between("min_background", min_background, 0, include_low=True)
    check_between("seed", seed, 0, include_low=True)
    events = scored(y, score, weight)
    cluster = scored_groups("event_id", event_id, y, weight)
    samples = scored_groups("sample", sample, y, weight)
    # Parts are assigned in order of score or id, so that the order of the input does not matter.
    rng = np.random.default_rng(seed)
    if cluster is None:
        order = np.argsort(events.score)
        if not np.diff((ordered := events.take(order)).score).all():  # some are tied
            ordered = events.take(order := np.lexsort(events[::-1]))
        events, samples = ordered, select(samples, order)
        part = rng.permutation(len(order)) % PARTS
    else:
        part = rng.permutation(cluster.max() + 1)[cluster] % PARTS
    rows = CutEvents(events, part, np.zeros_like(part) if samples is None else samples, cluster)
    return choose_cut(rows, figure_of_merit, min_background, seed).cut


def choose_cut(
    events: CutEvents,
    merit: Merit,
    min_background: float,
    seed: int = 0,
    n_bins: int = 1,
    steady: bool = False,
) -> CutChoice:
    """`best_cut`, given the cross-validation part of each event.

    Where the events are one of `n_bins`, the cut is chosen as if all bins were like this one. A bin
    alone has few events, and would take the nuisances that they share too lightly. A `steady` cut
    leaves the background past it unbiased, as a fit of those events needs.
    """
    if merit.observed:
        return _observed_cut(events, merit, min_background, seed)
    if merit.name in _FIXED_EFFICIENCY_MERITS:
        return _fixed_cut(events, merit)
    steady = steady and merit.name != "purity"
    thresholds = _candidate_thresholds(events.scored, steady)
    heaviest = heaviest_weight(events, merit)
    counts = _counts_past(events.scored, thresholds) if steady else None
    parts, shifts = yields_past(events, thresholds), events.shifts(thresholds)
    total, total_shifts = parts.sum(axis=0), shifts.sum(axis=0)
    best, tighter = _best_index(
        total, total_shifts, heaviest, merit, min_background, n_bins, counts
    )
    if best is None:
        most = np.max(effective_background(total, heaviest))
        raise TooFewEvents(
            f"No cut keeps {min_background:g} effective background events: the most is "
            f"{np.floor(100 * most) / 100:g}. Supply more, or lower min_background."
        )
    # Cross-validate: cut each part at the threshold that the others, at the full yield, prefer.
    scale, indices = PARTS / (PARTS - 1), []
    for part in range(PARTS):
        # Subtracting the part from the total would let rounding decide among equal cuts.
        others, moved = (np.delete(sums, part, 0).sum(axis=0) * scale for sums in (parts, shifts))
        index, _ = _best_index(
            others, moved, heaviest, merit, min_background / scale, n_bins, counts
        )
        indices.append(-1 if index is None else index)  # −1 keeps all events
    passing, threshold = (total[:, best], total_shifts[:, best]), float(thresholds[best])
    held_out = [sums[range(PARTS), :, indices].sum(axis=0) for sums in (parts, shifts)]
    yields, moved = held_out if _effective(held_out[0]) >= 1 else passing
    quoted = as_quoted(yields, moved, heaviest)
    significance = float(merit.significance(*quoted[::2]))
    unbiased = significance - _curvature_bias(quoted, merit)
    cut = _cut_at(threshold, *passing, total[:, -1], heaviest, merit)
    # The error grows by half the gap between the in-sample and the cross-validated significance.
    error = np.hypot(
        _error(events, threshold, quoted, merit), (cut.significance - significance) / 2
    )
    cut = replace(cut, significance=unbiased, error=float(error), limited=tighter is not None)
    looked_better = None if tighter is None else float(thresholds[tighter])
    return CutChoice(cut, looked_better, None, quoted, _relative(moved, yields[2]))


def combine_bins(choices: list[CutChoice], merit: Merit) -> tuple[Estimate, float]:
    """The corrected and the plain significance that the cuts in several bins are expected to give.

    Independent bins add in quadrature. A nuisance moves them all at once, and is fitted once.
    """
    if not (choices := [choice for choice in choices if choice.cut.significance > 0]):
        return Estimate(np.nan, np.nan), np.nan
    cuts = [choice.cut for choice in choices]
    shifts = np.array([choice.shifts for choice in choices]).T
    shifts = np.vstack([shifts, np.full(len(cuts), merit.background_uncertainty)])
    if not (merit.has_nuisances and shifts.any()):
        z, error, plain = np.transpose(
            [(c.significance, c.error, c.plain_significance) for c in cuts]
        )
        total = float(np.linalg.norm(z))
        combined = Estimate(total, float(np.linalg.norm(z * error)) / total)
        return combined, float(np.linalg.norm(plain))
    fewer = np.linalg.qr(shifts).R  # no more nuisances than bins, to the same effect

    def together(yields: Float64) -> float:
        return shared_significance(yields[0], yields[1], fewer)

    quoted = np.array([choice.quoted for choice in choices]).T
    yields, errors = quoted[[0, 2]], np.sqrt(quoted[[1, 3]])
    middle, bias, variance, step = together(yields), 0.0, 0.0, 0.1
    for place in np.ndindex(yields.shape):
        change = np.zeros(yields.shape)
        change[place] = step * errors[place]
        low, high = (together(yields + sign * change) for sign in (-1, 1))
        bias += (low - 2 * middle + high) / (2 * step**2)
        variance += ((high - low) / (2 * step)) ** 2
    counted = np.transpose([(cut.signal, cut.background) for cut in cuts])
    return Estimate(middle - bias, variance**0.5), together(counted)


def _candidate_thresholds(events: Scored, steady: bool) -> Float64:
    """Falling thresholds: every distinct score, or if there are very many, a grid among them.

    The grid is finest in the background's upper tail. There it lies just above events, or for a
    steady cut on them.
    """
    points = np.sort(events.score)
    points = points[np.append(True, points[1:] != points[:-1])]
    if len(points) > 2 * _N_CANDIDATES:
        background = np.sort(events.score.compress(~events.signal))
        tail = background[-np.geomspace(1, len(background), _N_CANDIDATES).astype(int)]
        above = np.minimum(np.searchsorted(points, tail) + (not steady), len(points) - 1)
        points = points[
            np.union1d(above, np.linspace(0, len(points) - 1, _N_CANDIDATES).astype(int))
        ]
    return points[::-1]


def _counts_past(events: Scored, thresholds: Float64) -> Int64:
    """The background rows that pass each threshold."""
    background = np.sort(events.score[~events.signal & (events.weight != 0)])
    return len(background) - np.searchsorted(background, thresholds)


def yields_past(events: CutEvents, thresholds: Float64) -> Float64:
    """The yields that pass each falling threshold, of shape (PARTS, n_rows, n_thresholds)."""
    (signal, score, weight), part = events.scored, events.part
    width = len(thresholds) + 1
    first = first_passed(score, thresholds)

    def passing(values: Float64, group: Int64, n_groups: int) -> Float64:
        cell = (part * n_groups + group) * width + first
        sums = np.bincount(cell, values, PARTS * n_groups * width)
        return sums.reshape(PARTS, n_groups, width)[..., :-1].cumsum(axis=2)

    steps = weight**2
    for rows in () if events.cluster is None else (signal, ~signal):
        steps[rows] = variance_steps(score[rows], weight[rows], select(events.cluster, rows))
    variances = passing(steps, (~signal).astype(np.int64), 2).clip(0)
    sums = passing(weight, np.where(signal, 0, events.sample + 1), int(events.sample.max()) + 2)
    totals = [sums[:, 0], variances[:, 0], sums[:, 1:].sum(axis=1), variances[:, 1]]
    return np.concatenate([np.stack(totals, axis=1), sums[:, 1:]], axis=1)


def heaviest_weight(events: CutEvents, merit: Merit) -> float:
    """The weight of an event in the heaviest background sample. Data hide no events: it is 0."""
    if merit.observed:
        return 0.0
    return max(sample.tail_weight() for sample in events.backgrounds.values())


def with_unseen(yields: Float64, heaviest: float) -> Float64:
    """The four totals, with what the background's samples may hold beyond their events."""
    s, s_variance, b, b_variance = yields[:4]
    unseen, negative = unseen_yield(b_variance, heaviest), yields[4:].clip(max=0).sum(axis=0)
    return np.array([s, s_variance, b - negative + unseen, b_variance + unseen * heaviest])


def as_quoted(yields: Float64, shifts: Float64, heaviest: float) -> Float64:
    systematic = np.linalg.norm(_relative(shifts, yields[2]), axis=0)
    return np.array([*with_unseen(yields, heaviest), systematic])


def _relative(shifts: Float64, b: Float64) -> Float64:
    return shifts / np.where(b > 0, b, np.inf)


def effective_background(yields: Float64, heaviest: float) -> Float64:
    """The effective number of background events, with or without the unseen: the lower one."""
    return np.minimum(_effective(yields), _effective(with_unseen(yields, heaviest)))


def is_allowed(yields: Float64, heaviest: float, min_background: float) -> Bool:
    enough = effective_background(yields, heaviest) >= min_background * (1 - 1e-9)
    return enough & (yields[2] > 0)


def _effective(yields: Float64) -> Float64:
    """b²/var(b), or 0 if b is not positive."""
    b, variance = yields[2:4]
    return np.divide(b**2, variance, out=np.zeros(np.shape(b)), where=(b > 0) & (variance > 0))


def significance_error(quoted: Array, merit: Merit) -> Any:
    """The error of the significance, propagated from the errors of s and b."""
    s, s_variance, b, b_variance, systematic = quoted
    step, z = 1e-4, merit.significance(s, b, systematic)
    by_signal = merit.significance(s + step * np.sqrt(s_variance), b, systematic) - z
    by_background = merit.significance(s, b + step * np.sqrt(b_variance), systematic) - z
    return np.hypot(by_signal, by_background) / step


def _error(events: CutEvents, threshold: float, quoted: Float64, merit: Merit) -> float:
    """`significance_error`, allowing for large weights that the passing events happen to lack."""
    samples = events.backgrounds.values()
    lacking = sum(
        unseen_variance(k.scored.score, k.scored.weight, threshold, k.cluster) for k in samples
    )
    return float(significance_error(quoted + np.array([0, 0, 0, lacking, 0]), merit))


def _curvature_bias(quoted: Array, merit: Merit) -> float:
    """The bias Z″(b)·var(b)/2: Z rises more when b fluctuates down than it falls when b goes up."""
    s, _, b, variance, systematic = quoted
    step = 0.1
    varied = b + step * np.sqrt(variance) * np.array([-1, 0, 1])
    low, middle, high = merit.significance(s, varied, systematic)
    return float((low - 2 * middle + high) / (2 * step**2))


def _best_index(
    yields: Float64,
    shifts: Float64,
    heaviest: float,
    merit: Merit,
    min_background: float,
    n_bins: int,
    counts: Int64 | None,
) -> tuple[int | None, int | None]:
    """The index of the best allowed threshold, and of a better one that keeps too few events.

    With the `counts` of the background's rows, the choice is steady.
    """
    s, _, b, variance, systematic = as_quoted(yields, shifts, heaviest)
    if merit.name == "asimov":
        s, b, variance = n_bins * s, n_bins * b, n_bins**2 * variance
    objective = np.nan_to_num(merit.objective(s, b, systematic), nan=-np.inf)
    if not (allowed := is_allowed(yields, heaviest, min_background)).any():
        return None, None
    if counts is not None:
        enough = expected_effective(counts, _effective(yields)) >= _STEADY_MARGIN * min_background
        allowed = allowed & enough if (allowed & enough).any() else allowed
    best = int(np.flatnonzero(allowed)[np.argmax(objective[allowed])])
    tighter = int(np.argmax(objective[: best + 1]))
    # Far in the tail some cut always looks better by chance, so the limit must also be near.
    at_limit = (
        effective_background(yields[:, best], heaviest) < _NEAR_LIMIT * min_background
        or not (allowed[:best] & (yields[2, :best] != yields[2, best])).any()
    )
    looked_better = tighter if at_limit and objective[tighter] > objective[best] else None
    if counts is not None and 0 < objective[best] < np.inf:
        worst = merit.objective(s[best], b[best] + 3 * variance[best] ** 0.5, systematic[best])
        best = smoothed_peak(objective, counts, allowed & (objective >= (1 - _STEADY_LOSS) * worst))
    return best, looked_better


def _fixed_cut(events: CutEvents, merit: Merit) -> CutChoice:
    signal, score, weight = events.scored
    rows = signal == (merit.name == "signal_efficiency")
    threshold = float(-quantiles(-score[rows], weight[rows], merit.efficiency))
    passing, total = yields_past(events, np.array([threshold, -np.inf])).sum(axis=0).T
    shifts = events.shifts(np.array([threshold])).sum(axis=0)[:, 0]
    heaviest = heaviest_weight(events, merit)
    cut = _cut_at(threshold, passing, shifts, total, heaviest, merit)
    quoted = as_quoted(passing, shifts, heaviest)
    cut = replace(cut, error=_error(events, threshold, quoted, merit))
    return CutChoice(cut, None, None, quoted, _relative(shifts, passing[2]))


def _observed_cut(events: CutEvents, merit: Merit, min_background: float, seed: int) -> CutChoice:
    assert merit.alpha
    if (peak := find_peak(events.region_rows, merit.alpha, min_background, seed)) is None:
        raise TooFewEvents(
            f"No cut keeps {min_background:g} effective background events. Supply more off events, "
            "or lower min_background."
        )
    thresholds = np.array([peak.threshold, -np.inf])
    passing, total = yields_past(events.within(peak.theta2_cut), thresholds).sum(axis=0).T
    with np.errstate(invalid="ignore"):  # the on region may be empty within the θ² cut
        cut = _cut_at(peak.threshold, passing, np.zeros(0), total, 0.0, merit)
    significance = min(peak.significance, cut.plain_significance)
    cut = replace(cut, significance=significance, limited=peak.tighter is not None)
    return CutChoice(cut, peak.tighter, peak)


def _cut_at(
    threshold: float, passing: Array, shifts: Array, total: Array, heaviest: float, merit: Merit
) -> Cut:
    """The cut as if it had been fixed beforehand."""
    s, s_variance, b, b_variance = map(float, passing[:4])
    padded = as_quoted(passing, shifts, heaviest)
    return Cut(
        threshold=threshold,
        significance=float(merit.significance(*padded[::2])),
        error=float(significance_error(padded, merit)),
        signal=s,
        signal_error=s_variance**0.5,
        background=b,
        background_error=b_variance**0.5,
        signal_efficiency=float(s / total[0]),
        background_efficiency=float(b / total[2]),
        limited=False,
        plain_significance=float(merit.significance(s, b, padded[4])),
        unseen_background=float(padded[2] - b),
        systematic_uncertainty=float(padded[4]),
    )
