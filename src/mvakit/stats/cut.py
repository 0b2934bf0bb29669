"""Where to cut on a score, and what that cut is worth."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from mvakit.arrays import Array, Float64, Int64
from mvakit.errors import Error, check_choice
from mvakit.stats.inputs import Scored, check_between, scored
from mvakit.stats.merit import (
    asimov_significance,
    li_ma_significance,
    punzi_merit,
    simple_significance,
)
from mvakit.stats.weighted import distinct, quantiles

MeritName = Literal[
    "asimov", "simple", "punzi", "li_ma", "on_off", "signal_efficiency", "background_efficiency"
]
FIXED = ("signal_efficiency", "background_efficiency")
PARTS = 10
_CANDIDATES = 2048


class TooFewEvents(Error):
    """No cut leaves enough background events to know their yield."""


@dataclass(frozen=True)
class Cut:
    """The cut `score >= threshold`. Its significance is free of the bias of being maximised."""

    threshold: float
    significance: float
    error: float  # of the significance, from the sizes of the samples and the choice of the cut
    signal: float  # the yields past the cut
    signal_error: float
    background: float
    background_error: float
    signal_efficiency: float
    background_efficiency: float
    limited: bool  # whether a tighter cut looked better, but kept too few background events


@dataclass(frozen=True)
class Merit:
    """A figure of merit and its parameters, as `best_cut` takes them."""

    name: MeritName = "asimov"
    background_uncertainty: float = 0.0
    sigmas: float | None = None
    alpha: float | None = None
    efficiency: float | None = None

    def __post_init__(self) -> None:
        check_choice("merit", self.name, get_args(MeritName))
        check_between("background_uncertainty", self.background_uncertainty, 0, least=True)
        on_off = self.name in ("li_ma", "on_off")
        for option, value, applies in (
            ("sigmas", self.sigmas, self.name == "punzi"),
            ("alpha", self.alpha, on_off),
            ("efficiency", self.efficiency, self.name in FIXED),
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
                check_between(option, value, 0, 1 if option == "efficiency" else np.inf)

    def significance(self, s: Any, b: Any) -> Any:
        """The figure itself where it is a significance, and otherwise Asimov's."""
        if self.alpha is None:
            if self.name == "simple":
                return simple_significance(s, b)
            return asimov_significance(s, b, self.background_uncertainty)
        n_on, n_off = (s, b) if self.name == "on_off" else (s + b, b / self.alpha)
        return li_ma_significance(n_on, n_off, self.alpha)

    def objective(self, s: Any, b: Any) -> Any:
        """What the best cut maximises."""
        if self.name == "punzi":
            return punzi_merit(s, b, self.sigmas or 3.0)
        return self.significance(s, b)


def best_cut(
    y: Any,
    score: Any,
    weight: Any = None,
    *,
    merit: MeritName = "asimov",
    background_uncertainty: float = 0.0,
    sigmas: float | None = None,
    alpha: float | None = None,
    efficiency: float | None = None,
    min_background: float = 10.0,
    seed: int = 0,
) -> Cut:
    """The threshold that maximises a figure of merit. The weights sum to the expected yields.

    A plain scan finds the place where the background sample fluctuated low, and quotes too much.
    So a cut must keep `min_background` effective background events; it is an error if none does.
    And while the threshold and its yields are from all events, the significance is from yields
    summed over ten random parts, each cut where the other nine would cut, and corrected for its
    curvature in b. So it usually lies below the formula's value for the yields at the threshold.

    `merit` is "asimov" (with a relative `background_uncertainty`), "simple" for s/√(s+b), "punzi"
    (at `sigmas`, 3 by default), "li_ma" (expected, with the exposure ratio `alpha`), "on_off" (Li
    and Ma's for observed events, y being 1 in the on region and 0 in the off region), or
    "signal_efficiency" or "background_efficiency" to keep a fixed `efficiency`.
    """
    figure = Merit(merit, background_uncertainty, sigmas, alpha, efficiency)
    check_between("min_background", min_background, 0, least=True)
    check_between("seed", seed, 0, least=True)
    events = scored(y, score, weight)
    part = np.empty(len(events.score), np.int64)
    order = np.lexsort(events[::-1]) if _has_ties(events) else np.argsort(events.score)
    part[order] = np.random.default_rng(seed).permutation(len(part)) % PARTS
    return choose_cut(events, part, figure, min_background)


def choose_cut(events: Scored, part: Int64, merit: Merit, least: float) -> Cut:
    """`best_cut` for events that are divided into parts already."""
    if merit.name in FIXED:
        return _fixed_cut(events, merit)
    thresholds = candidates(events)
    parts = yields_past(events, thresholds, part)
    total = parts.sum(axis=0)
    best, limited = _best(total, merit, least)
    if best is None:
        raise TooFewEvents(
            f"No cut keeps {least:g} effective background events: the most is "
            f"{np.max(effective_background(total)):.3g}. Supply more, or lower min_background."
        )
    scale = PARTS / (PARTS - 1)
    picks = [_best((total - own) * scale, merit, least / scale)[0] for own in parts]
    held_out = parts[range(len(parts)), :, [-1 if i is None else i for i in picks]].sum(axis=0)
    cut = _cut(thresholds[best], total[:, best], total[:, -1], merit, limited)
    quoted = held_out if effective_background(held_out) >= 1 else total[:, best]
    significance = float(merit.significance(quoted[0], quoted[2]))
    # The more the choice gained on its own events, the less certain is what remains of it.
    error = np.hypot(significance_error(quoted, merit), (cut.significance - significance) / 2)
    unbiased = significance - _curvature_bias(quoted, merit)
    return replace(cut, significance=unbiased, error=float(error))


def candidates(events: Scored) -> Float64:
    """Falling thresholds: every score, or of very many a grid that is finest in the tail."""
    points, _ = distinct(events.score)
    if len(points) > 2 * _CANDIDATES:
        background = np.sort(events.score[~events.signal])
        tail = background[-np.geomspace(1, len(background), _CANDIDATES).astype(int)]
        above = np.minimum(np.searchsorted(points, tail, side="right"), len(points) - 1)
        points = points[np.union1d(above, np.linspace(0, len(points) - 1, _CANDIDATES).astype(int))]
    return points[::-1]


def yields_past(events: Scored, thresholds: Float64, part: Int64 | int = 0) -> Float64:
    """Parts, by (s, its variance, b, its variance), by the falling thresholds."""
    n_parts, width = int(np.max(part)) + 1, len(thresholds) + 1
    cell = (part * 2 + ~events.signal) * width + np.searchsorted(-thresholds, -events.score)
    sums = [np.bincount(cell, w, n_parts * 2 * width) for w in (events.weight, events.weight**2)]
    table = np.stack([s.reshape(n_parts, 2, width) for s in sums], axis=2)
    return table.reshape(n_parts, 4, width)[..., :-1].cumsum(axis=2)


def effective_background(yields: Float64) -> Float64:
    _, _, b, variance = yields
    return np.divide(b**2, variance, out=np.zeros(np.shape(b)), where=(b > 0) & (variance > 0))


def significance_error(yields: Array, merit: Merit) -> Any:
    """By propagation of the errors of the two yields."""
    s, s_variance, b, b_variance = yields
    step, z = 1e-4, merit.significance(s, b)
    by_signal = merit.significance(s + step * np.sqrt(s_variance), b) - z
    by_background = merit.significance(s, b + step * np.sqrt(b_variance)) - z
    return np.hypot(by_signal, by_background) / step


def _curvature_bias(yields: Array, merit: Merit) -> float:
    """Z″·var(b)/2: a background that fluctuates down raises Z more than one up lowers it."""
    if merit.name == "on_off":  # its counts are the observation itself
        return 0.0
    s, _, b, variance = yields
    step = 0.1
    low, middle, high = merit.significance(s, b + step * np.sqrt(variance) * np.array([-1, 0, 1]))
    return float((low - 2 * middle + high) / (2 * step**2))


def _has_ties(events: Scored) -> bool:
    return not np.diff(np.sort(events.score)).all()


def _best(yields: Float64, merit: Merit, least: float) -> tuple[int | None, bool]:
    figure = np.nan_to_num(merit.objective(yields[0], yields[2]), nan=-np.inf)
    allowed = (effective_background(yields) >= least * (1 - 1e-9)) & (yields[2] > 0)
    if not allowed.any():
        return None, False
    best = int(np.flatnonzero(allowed)[np.argmax(figure[allowed])])
    return best, bool(best and figure[:best].max() > figure[best] and not allowed[:best].any())


def _fixed_cut(events: Scored, merit: Merit) -> Cut:
    rows = events.signal == (merit.name == "signal_efficiency")
    threshold = -quantiles(-events.score[rows], events.weight[rows], merit.efficiency)
    past, total = yields_past(events, np.array([threshold, -np.inf]))[0].T
    return _cut(float(threshold), past, total, merit, limited=False)


def _cut(threshold: float, past: Array, total: Array, merit: Merit, limited: bool) -> Cut:
    s, s_variance, b, b_variance = map(float, past)
    return Cut(
        threshold=float(threshold),
        significance=float(merit.significance(s, b)),
        error=float(significance_error(past, merit)),
        signal=s,
        signal_error=s_variance**0.5,
        background=b,
        background_error=b_variance**0.5,
        signal_efficiency=float(s / total[0]),
        background_efficiency=float(b / total[2]),
        limited=limited,
    )
