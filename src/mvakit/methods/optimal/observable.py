"""From a classifier to the score whose fit measures the signal strength μ best.

The sum of any t(x) over the data, less its expected background, estimates μ with the variance

    [ Σ v·t² + Σ_θ (∂/∂θ Σ w·t)² ] / (Σ_signal w·t)²

where v is the variance that a simulated event stands for: w from the data, and w² from the
simulation. Without nuisances θ the best t is the signal's share r(x) of v, which a classifier
gives. With them it is r less its projection on their effects, which statisticians call the
efficient score. In a basis φ(x) that starts with r and is orthonormal under v, it is t = β·φ with

    β = (1 + Dᵀ·V·D)⁻¹ · (1, 0, 0, ...)

for the slopes D = ∂/∂θ Σ w·φ and the nuisances' covariance V. The basis and the shrinking of D are
ours, and benchmarks/optimal.py compares the result with the Cramér-Rao bound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from mvakit.arrays import Array, Float64
from mvakit.model.formula import Formula
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, chain
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import Link
from mvakit.predictors.transforms import Columns, Interpolate
from mvakit.stats.weighted import quantiles

SIGNAL = 0  # its place among the network's classes
_RIDGE = 1e-4  # a direction with less of a block's mean variance is damped
_RANKS = expit(np.linspace(-8, 8, 41))


@dataclass(frozen=True)
class Basis:
    """Functions of an event's summary: the classifiers' scores, its features and hidden units."""

    weights: Float64  # of the classifiers' log-odds; the network's own has the rest
    n_features: int
    logits: Linear  # of the classes at equal totals, from the hidden units
    yields: Float64  # of each class
    variances: Float64  # likewise, the sum of v

    @property
    def width(self) -> int:
        return len(self.weights) + self.n_features + self.logits.n_inputs

    @cached_property
    def shares(self) -> Predictor:
        """From a summary to r, and then each class's share of v as the network sees it."""
        n_scores, n_classes = len(self.weights), len(self.yields)
        hidden = column_range(self.width, n_scores + self.n_features, self.width)
        front = [column_range(self.width, 0, n_scores)] if n_scores else []
        balanced = balanced_totals(self.yields)
        both = [posteriors(self.logits, totals) for totals in (balanced, self.variances)]
        found = Beside((*front, chain(hidden, Beside(tuple(both)))))
        # What the classifiers see and the network does not is added to its log-odds.
        width, physical = found.n_outputs, n_scores + n_classes
        mixed = np.r_[self.weights, -self.weights.sum(), 1][:, None]
        signal = chain(
            Columns(width, np.r_[:n_scores, n_scores + SIGNAL, physical + SIGNAL]),
            Link("logit", len(mixed)),
            Linear(mixed, np.zeros(1)),
            Link("sigmoid"),
        )
        return chain(found, Beside((signal, column_range(width, physical, width))))

    @property
    def blocks(self) -> list[int]:
        """Their sizes: r, the classes' shares, each share times the features, the hidden units."""
        n_classes = len(self.yields)
        return [1, n_classes, *[self.n_features] * n_classes, self.logits.n_inputs]

    def values(self, summary: Array) -> Float64:
        shares, start = self.shares.score(summary), len(self.weights)
        features = summary[:, start : start + self.n_features]
        products = (shares[:, 1:, None] * features[:, None, :]).reshape(len(summary), -1)
        return np.hstack([shares, products, summary[:, start + self.n_features :]])

    def combination(self, beta: Float64) -> Predictor:
        """From a summary to β·φ."""
        n_classes, start = len(self.yields), len(self.weights)
        of_signal, of_shares, *of_products, of_hidden = np.split(beta, np.cumsum(self.blocks)[:-1])
        # Each of the shares gets a factor that is linear in the features.
        factors = np.zeros((self.width, n_classes + 2))
        factors[start : start + self.n_features, 1:-1] = np.transpose(of_products)
        factors[start + self.n_features :, -1] = of_hidden
        both = Beside((self.shares, Linear(factors, np.r_[of_signal, of_shares, 0])))
        terms = [f"x{k} * x{n_classes + 1 + k}" for k in range(n_classes + 1)]
        return chain(both, Formula(both.n_outputs, " + ".join([*terms, f"x{both.n_outputs - 1}"])))


def column_range(width: int, start: int, stop: int) -> Predictor:
    return Columns(width, np.arange(start, stop, dtype=np.int32))


def balanced_totals(yields: Float64) -> Float64:
    """The signal, and all backgrounds together, each scaled to 1."""
    is_signal = np.arange(len(yields)) == SIGNAL
    return np.where(is_signal, 1, yields / yields[~is_signal].sum())


def posteriors(logits: Linear, totals: Float64) -> Predictor:
    """The probabilities of classes that have these totals."""
    return chain(Linear(logits.weights, logits.bias + np.log(totals)), Link("softmax", len(totals)))


def best_coefficients(
    products: Float64, slopes: Float64, covariance: Float64, blocks: Sequence[int]
) -> Float64:
    """β, from Σ v·φφᵀ and from the slopes, which are nuisances by parts of the events by φ."""
    to_orthonormal = _orthonormal(products, blocks)
    slopes = _shrunk(slopes @ to_orthonormal, blocks)
    information = np.eye(len(products)) + slopes.T @ covariance @ slopes
    return to_orthonormal @ np.linalg.solve(information, np.eye(len(products))[0])


def _slices(blocks: Sequence[int]) -> Iterator[slice]:
    for end, size in zip(np.cumsum(blocks), blocks, strict=True):
        yield slice(end - size, end)


def _orthonormal(products: Float64, blocks: Sequence[int]) -> Float64:
    """A triangular map, so that each function adds only what the earlier ones lack."""
    sizes = products.diagonal()
    ridge = np.concatenate([np.full(len(sizes[b]), sizes[b].mean()) for b in _slices(blocks)])
    ridge = _RIDGE * ridge + 1e-30 * sizes.max()
    scale = (sizes + ridge) ** -0.5
    factor = np.linalg.cholesky((products + np.diag(ridge)) * np.outer(scale, scale))
    return scale[:, None] * np.linalg.inv(factor).T


def _shrunk(slopes: Float64, blocks: Sequence[int]) -> Float64:
    """Each block keeps the share of its size that is not noise (James and Stein).

    The parts of the events tell the noise. It is small where the varied events are the nominal ones
    shifted, and large where they are other events.
    """
    total, noise = slopes.sum(axis=1), slopes.shape[1] * slopes.var(axis=1, ddof=1)
    for block in _slices(blocks):
        size = np.sum(total[:, block] ** 2, axis=1, keepdims=True)
        share = np.sum(noise[:, block], axis=1, keepdims=True) / np.where(size > 0, size, 1)
        total[:, block] *= (1 - share).clip(0)
    return total


def rank_map(values: Float64, weight: Float64) -> Predictor:
    """From t to its rank among these events. It goes on rising far beyond them."""
    knots, first = np.unique(quantiles(values, weight, _RANKS), return_index=True)
    reach = 10 * (float(np.ptp(values)) or 1.0)
    curve = np.r_[knots[0] - reach, knots, knots[-1] + reach], np.r_[0, _RANKS[first], 1]
    return Interpolate.through([curve], rounded=False)
