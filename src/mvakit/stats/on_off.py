"""Cuts that are chosen on observed on and off events, and a significance that allows for that.

Without a source, each event lies in the on region with the probability α/(1 + α), whatever its
score and θ². So the labels are drawn anew many times, the whole scan is repeated for each draw, and
the observed peak is ranked among theirs. The procedure is ours, and `benchmarks/telescopes.py`
tests it. Arrays of counts have the axes (..., θ² cuts, score thresholds).
"""

from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri, ndtri_exp

from mvakit.arrays import Array, Bool, Float64, Int64
from mvakit.stats.events import variance_steps
from mvakit.stats.inputs import Scored
from mvakit.stats.merit import li_ma_significance
from mvakit.stats.weighted import first_passed

_DRAWS, _DRAWS_AT_ONCE = 1000, 100
_TAIL = 0.05  # below this p-value, too few draws are left and the tail is extrapolated
_THRESHOLDS, _THRESHOLDS_WITH_THETA2, _THETA2_CUTS = 100, 40, 24
_FEWEST_ROWS = 10  # past the tightest cut that is tried
_LEARNED_DIRECTIONS = 30  # see `_without_learning`
# A score that has learned only noise fails at all thresholds at once, which stretches the negative
# side of the distribution by about this factor in pseudo-experiments.
_LEARNED_DEFICIT = 1.25


@dataclass(frozen=True)
class RegionRows:
    """One row for each event and region that it lies in. `scored.signal` marks the on region."""

    scored: Scored
    cluster: Int64 | None = None  # equal for the rows of one event
    theta2: Float64 | None = None  # if the cut θ² < value is to be chosen too
    learned: Bool | None = None  # the rows whose regions the scores were trained on, out of fold
    position: Int64 | None = None  # tells several off regions apart


@dataclass(frozen=True)
class Peak:
    """The best cuts of a scan, and what the same scan finds in each draw without a source."""

    threshold: float
    theta2_cut: float  # infinite without θ²
    tighter: float | None  # a threshold that looked better, but kept too few off events
    height: float  # the significance there, before the choice is allowed for
    size: float  # the effective number of rows that pass
    null_heights: Float64
    null_sizes: Float64
    dimensions: int  # how many cuts were chosen
    learned: bool

    @property
    def significance(self) -> float:
        return _calibrated(self.height, self.null_heights, self.dimensions, self.learned)


def find_peak(
    rows: RegionRows,
    alpha: float,
    min_off: float,
    seed: int = 0,
    threshold: float | None = None,
) -> Peak | None:
    """The cuts of the highest significance that keep `min_off` off events, if there are any."""
    on, score, weight = rows.scored
    theta2 = np.zeros(len(on)) if rows.theta2 is None else rows.theta2
    radii = np.array([np.inf]) if rows.theta2 is None else theta2_candidates(theta2)
    thresholds = (
        _at_rising_ranks(score, _THRESHOLDS if len(radii) == 1 else _THRESHOLDS_WITH_THETA2)
        if threshold is None
        else np.array([threshold])
    )
    shape = len(radii), len(thresholds) + 1
    ring, step = np.searchsorted(radii, theta2, "right"), first_passed(score, thresholds)

    def in_cells(values: Float64 | Bool) -> Float64:
        sums: Array = np.bincount(ring * shape[1] + step, values, shape[0] * shape[1])
        return sums.reshape(shape)[:, :-1]

    cells = in_cells(np.ones(len(on))).astype(np.int64)
    n_on, n_off = (_passing(in_cells(weight * region)) for region in (on, ~on))
    variance = _passing(in_cells(weight**2))
    if rows.cluster is not None:
        shared = [_covariances(rows, alpha, ring <= k, step, shape[1]) for k in range(len(radii))]
        variance = np.maximum(variance + np.array(shared)[:, :-1].cumsum(axis=1), variance / 4)
    # Weighted counts fluctuate like a smaller number of heavier events.
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = np.where(n_on + n_off > 0, (n_on + n_off) / variance, 0)
    n_on, n_off = (n_on * scale).clip(0), (n_off * scale).clip(0)
    heights = np.nan_to_num(li_ma_significance(n_on, n_off, alpha))
    if rows.learned is not None and threshold is None:
        learned = _passing(in_cells(rows.learned))[:, -1:]
        passing = _passing(cells)
        overlap = learned**2 / (passing[:, -1:] * learned.max()).clip(1)
        heights = _without_learning(heights, passing / passing[:, -1:].clip(1), overlap)
    if not (allowed := n_off >= min_off * (1 - 1e-9)).any():
        return None
    best = np.unravel_index(np.where(allowed, heights, -np.inf).argmax(), heights.shape)
    tighter = heights[best[0], : best[1] + 1].argmax()
    is_limited = tighter < best[1] and n_off[best] < 2 * min_off
    return Peak(
        float(thresholds[best[1]]),
        float(radii[best[0]]),
        float(thresholds[tighter]) if is_limited else None,
        float(heights[best]),
        float(n_on[best] + n_off[best]),
        *_null_peaks(cells, alpha, min_off, np.random.default_rng(seed)),
        dimensions=(len(radii) > 1) + (len(thresholds) > 1),
        learned=rows.learned is not None,
    )


def combined_significance(peaks: list[Peak]) -> float:
    """Of the counts past the cuts of several independent scans, taken together."""

    def together(heights: Any, sizes: Any) -> Any:
        return np.sum(heights * np.sqrt(sizes), axis=0) / np.sqrt(np.sum(sizes, axis=0).clip(1))

    return _calibrated(
        float(together([p.height for p in peaks], [p.size for p in peaks])),
        together([p.null_heights for p in peaks], [p.null_sizes for p in peaks]),
        sum(peak.dimensions for peak in peaks),
        peaks[0].learned,
    )


def best_of_several(significance: float, n_tries: int) -> float:
    """What the highest of several significances is worth, if they are independent (Šidák).

    >>> round(best_of_several(3.0, 2), 2)
    2.78
    """
    if significance > 8:  # 1 − p rounds to 1
        return float(-ndtri_exp(log_ndtr(-significance) + np.log(n_tries)))
    return float(ndtri_exp(n_tries * log_ndtr(significance)))


def theta2_candidates(theta2: Float64) -> Float64:
    """Rising cuts of two digits. The last keeps every row."""
    return np.unique([rounded_up(-value) for value in _at_rising_ranks(-theta2, _THETA2_CUTS)])


def rounded_up(value: float) -> float:
    """The next higher number of two digits.

    >>> rounded_up(0.0251), rounded_up(0.025)
    (0.026, 0.026)
    """
    return float(Context(2, Emin=-99).next_plus(Decimal(repr(float(value)))))


def _at_rising_ranks(values: Float64, most: int) -> Float64:
    """Falling values, each of which lets a fixed factor more rows pass. They ignore the labels."""
    ranks = np.geomspace(min(_FEWEST_ROWS, len(values)), len(values), most).round().astype(int)
    return np.unique(np.sort(values)[-ranks])[::-1]


def _passing(cells: Any) -> Any:
    return cells.cumsum(axis=-1).cumsum(axis=-2)


def _covariances(rows: RegionRows, alpha: float, inside: Bool, step: Int64, width: int) -> Float64:
    """What pairs of rows of one event add to the variance at each threshold.

    Rows in one region fluctuate together. Of an event's positions only one can be the source's, so
    those in different regions have the correlation −α.
    """
    assert rows.cluster is not None
    on, score, weight = rows.scored.take(inside)
    event, position = rows.cluster[inside], ~on if rows.position is None else rows.position[inside]
    in_region = variance_steps(score, weight, event * (int(position.max()) + 1) + position)
    between_regions = variance_steps(score, weight, event) - in_region
    steps = in_region - weight**2 - alpha * between_regions
    return np.bincount(step[inside], steps, width).astype(np.float64)


def _without_learning(heights: Float64, kept: Float64, overlap: Float64) -> Float64:
    """Take out what out-of-fold scores gain from chance alone.

    Two similar events in different folds raise each other's score if both are on, so that one
    coincidence counts twice. For a cut that keeps the share f, this multiplies the variance by up
    to 1 + ρ², where ρ² = φ(Φ⁻¹(f))²/(f(1 − f)) is the squared correlation of passing with a normal
    score. It affects only the part of the excess that the counts before the cut do not predict.

    A large excess needs less correction. A linear fit in d directions reaches w = (χ² − d)/χ out
    of fold, and that χ² is worth Z² = χ² − d − d·ln(χ²/d), which goes from w²/2 to w².
    """
    share, d = kept.clip(1e-12, 1 - 1e-12), _LEARNED_DIRECTIONS
    predicted = np.sqrt(share) * heights[:, -1:]
    gain = (heights - predicted) / np.sqrt(1 - share)
    chi2 = (np.abs(gain) + np.sqrt(gain**2 + 4 * d)) ** 2 / 4
    by_chance = gain**2 - (chi2 - d - d * np.log(chi2 / d))
    rho2 = overlap * np.exp(-(ndtri(share) ** 2)) / (2 * np.pi * share * (1 - share))
    real = np.sign(gain) * np.sqrt((gain**2 - by_chance * 2 * rho2 / (1 + rho2)).clip(0))
    corrected: Float64 = predicted + real * np.sqrt(1 - share)
    return corrected


def _null_peaks(
    cells: Int64, alpha: float, min_off: float, rng: np.random.Generator
) -> tuple[Float64, Float64]:
    """The height and the size of the scan's peak in each draw of the labels."""
    total = _passing(cells).ravel()
    heights, sizes = [], []
    for _ in range(_DRAWS // _DRAWS_AT_ONCE):
        drawn = rng.binomial(cells, alpha / (1 + alpha), (_DRAWS_AT_ONCE, *cells.shape))
        n_on = _passing(drawn).reshape(_DRAWS_AT_ONCE, -1)
        allowed = total - n_on >= min_off
        allowed[:, -1] = True
        z = np.nan_to_num(li_ma_significance(n_on, total - n_on, alpha))
        z = np.where(allowed, z, -np.inf)
        heights.append(z.max(axis=1))
        sizes.append(total[z.argmax(axis=1)])
    return np.concatenate(heights), np.concatenate(sizes).astype(np.float64)


def _calibrated(height: float, null: Float64, dimensions: int, learned: bool) -> float:
    """The normal deviate of the p-value of a peak, given the peaks of draws without a source.

    Far out, the p-value of the maximum over k parameters falls as z^(k−1)·exp(−z²/2): Vitells and
    Gross, Astroparticle Physics 35 (2011) 230.
    """
    if not dimensions:
        return height
    start = float(np.quantile(null, 1 - _TAIL))
    if height <= start or start <= 0:
        higher = np.sum(null > height + 1e-9) + np.sum(np.abs(null - height) <= 1e-9) / 2
        log_p = np.log((higher + 0.5) / (len(null) + 1))
    else:
        power = min(dimensions - 1, float(np.median(null)) ** 2)
        log_p = np.log(_TAIL) + power * np.log(height / start) - (height**2 - start**2) / 2
    z = float(-ndtri_exp(log_p))
    return min(z / _LEARNED_DEFICIT if learned and z < 0 else z, height)
