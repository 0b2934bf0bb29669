"""The yields that a workspace predicts, and their derivatives by its parameters.

This is HistFactory's model as pyhf evaluates it, with the interpolation codes 4 for a `normsys`
and 4p for a `histosys`. The tests compare the two. pyhf's arrays grow with the square of the number
of systematics, and it has no derivatives without a further library.
"""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval

from mvakit.analysis.fit.workspace import Workspace
from mvakit.arrays import Float64, Int64

MU = 0  # its place among the parameters
_ALMOST_ZERO = 1e-100  # stands in for a factor of 0, so that it can be divided out again


def _with_derivatives(coefficients: Float64) -> Float64:
    """The coefficients of polynomials and of two derivatives: 7 by 3 by polynomials."""
    found = np.zeros((7, 3, coefficients.shape[1]))
    for order in range(3):
        found[: 7 - order, order] = polyder(coefficients, order)
    return found


# From a polynomial's value and two derivatives at +1 and −1 to its coefficients of α to α⁶.
_AT_ENDS = polyval([1.0, -1.0], _with_derivatives(np.eye(7)[:, 1:]))
_TO_COEFFICIENTS = np.linalg.inv(_AT_ENDS.swapaxes(1, 2).reshape(6, 6))


class Prediction(NamedTuple):
    """The yields at one point, and what their derivatives are made of."""

    yields: Float64  # processes by bins
    scale: Float64  # likewise: the product of all factors
    factor_slopes: Float64  # 2 by factors: their first and second derivatives over their values
    even_slopes: Float64  # 2 by shapes: those of the function that multiplies the even part


class Model:
    """The parameters are μ, the free factors, and the systematics. The channels' bins are joined.

    The factors for the size of the simulation are no parameters here: `Likelihood` solves for them.
    """

    def __init__(self, spec: Workspace) -> None:
        channels = spec["channels"]
        ends = accumulate((len(c["samples"][0]["data"]) for c in channels), initial=0)
        self.bins = {
            c["name"]: slice(*pair) for c, pair in zip(channels, pairwise(ends), strict=True)
        }
        self.processes = list(dict.fromkeys(s["name"] for c in channels for s in c["samples"]))
        sizes = [bins.stop - bins.start for bins in self.bins.values()]
        self.nominal = np.zeros((len(self.processes), sum(sizes)))
        # A part is one process in one channel. Each factor multiplies one part.
        first_part = len(channels) * np.arange(len(self.processes))
        self._part = first_part[:, None] + np.repeat(np.arange(len(channels)), sizes)
        self._n_parts = len(self.processes) * len(channels)

        found: dict[str, list[tuple[str, int, slice, Any]]] = {
            kind: [] for kind in ("normfactor", "normsys", "histosys", "staterror")
        }
        for channel in channels:
            for sample in channel["samples"]:
                process, bins = self.processes.index(sample["name"]), self.bins[channel["name"]]
                self.nominal[process, bins] = sample["data"]
                for modifier in sample["modifiers"]:
                    entry = modifier["name"], process, bins, modifier["data"]
                    found[modifier["type"]].append(entry)

        poi = spec["measurements"][0]["config"]["poi"]
        factors = found["normfactor"] + found["normsys"]
        self.names = list(dict.fromkeys([poi, *(e[0] for e in factors + found["histosys"])]))
        place = {name: index for index, name in enumerate(self.names)}
        self.is_constrained = np.ones(len(self.names), bool)
        self.is_constrained[[place[name] for name, *_ in found["normfactor"]]] = False
        self.start = np.where(self.is_constrained, 0.0, 1.0)
        self.is_signal = np.zeros(len(self.processes), bool)
        self.is_signal[[process for name, process, *_ in found["normfactor"] if name == poi]] = True
        self.sums = np.array([~self.is_signal, self.is_signal], float)  # background, then signal

        self._factor = np.array([place[name] for name, *_ in factors])
        self._factor_part = np.array([self._part[p, bins.start] for _, p, bins, _ in factors])
        self._n_free = len(found["normfactor"])
        self._read_rates([data for *_, data in found["normsys"]])
        self._read_shapes(found["histosys"], place)
        self._read_errors(found["staterror"])

    def _read_rates(self, rates: list[dict[str, float]]) -> None:
        high, low = (np.array([rate[side] for rate in rates], float) for side in ("hi", "lo"))
        self._log_up, self._log_down = up, down = np.log(high), -np.log(low)
        at_ends = [high - 1, low - 1, high * up, low * down, high * up**2, low * down**2]
        self._polynomials = _with_derivatives(np.r_[[np.ones(len(up))], _TO_COEFFICIENTS @ at_ends])

    def _read_shapes(
        self, shapes: list[tuple[str, int, slice, Any]], place: dict[str, int]
    ) -> None:
        row = {name: k for k, name in enumerate(dict.fromkeys(name for name, *_ in shapes))}
        self._shape: Int64 = np.array([place[name] for name in row], np.int64)
        odd, even = np.zeros((2, len(row), *self.nominal.shape))
        for name, process, bins, data in shapes:
            high, low = np.asarray(data["hi_data"]), np.asarray(data["lo_data"])
            odd[row[name], process, bins] = (high - low) / 2
            even[row[name], process, bins] = (high + low) / 2 - self.nominal[process, bins]
        self._odd, self._even = (part.reshape(len(row), self.nominal.size) for part in (odd, even))

    def _read_errors(self, errors: list[tuple[str, int, slice, Any]]) -> None:
        variances = np.zeros(self.nominal.shape)
        for _, process, bins, data in errors:
            variances[process, bins] = np.square(data)
        totals = self.sums @ self.nominal
        # Of the background and of the signal in each bin.
        self.relative_variances = self.sums @ variances / np.where(totals > 0, totals, np.inf) ** 2

    def predict(self, parameters: Float64) -> Prediction:
        free = parameters[self._factor[: self._n_free]]
        free = np.where(free == 0, _ALMOST_ZERO, free)
        rates, rate_slopes = self._rates(parameters[self._factor[self._n_free :]])
        product = np.ones(self._n_parts)
        np.multiply.at(product, self._factor_part, np.concatenate([free, rates]))
        factor_slopes = np.concatenate([[1 / free, 0 * free], rate_slopes], axis=1)

        shapes, even_slopes = self.nominal, np.zeros((2, 0))
        if len(self._shape):
            alpha = parameters[self._shape]
            a = alpha.clip(-1, 1)  # beyond ±1 the even function is |α|
            square = a * a
            slope = a * (30 + square * (18 * square - 40)) / 8
            even = square * (15 + square * (3 * square - 10)) / 8 + slope * (alpha - a)
            even_slopes = np.array([slope, (30 + square * (90 * square - 120)) / 8])
            shapes = shapes + (alpha @ self._odd + even @ self._even).reshape(shapes.shape)
        scale = product[self._part]
        return Prediction(scale * shapes, scale, factor_slopes, even_slopes)

    def _rates(self, alpha: Float64) -> tuple[Float64, Float64]:
        """Exponential beyond ±1, and a polynomial between."""
        if not len(alpha):
            return alpha, np.zeros((2, 0))
        terms = self._polynomials[-1] * alpha
        for coefficients in self._polynomials[-2:0:-1]:
            terms += coefficients
            terms *= alpha
        terms += self._polynomials[0]
        values, slopes = terms[0], terms[1:] / terms[0]
        if len(outside := np.flatnonzero(np.abs(alpha) >= 1)):
            log = np.where(alpha[outside] > 0, self._log_up[outside], self._log_down[outside])
            values[outside], slopes[:, outside] = np.exp(log * alpha[outside]), [log, log * log]
        return values, slopes

    def gradient(self, at: Prediction, weights: Float64) -> Float64:
        """Of the sum of the yields times these weights."""
        by_part = self._by_part(weights * at.yields)[self._factor_part]
        gradient = np.bincount(self._factor, at.factor_slopes[0] * by_part, len(self.names)).astype(
            float
        )
        if len(self._shape):
            scaled = (weights * at.scale).ravel()
            gradient[self._shape] += self._odd @ scaled + at.even_slopes[0] * (self._even @ scaled)
        return gradient

    def slopes(self, at: Prediction) -> Float64:
        """The derivatives of the yields: parameters by processes by bins."""
        slopes = self._log_slopes(at)[:, self._part]
        slopes *= at.yields
        slopes[self._shape] += self._shape_slopes(at)
        return slopes

    def curvature(self, at: Prediction, weights: Float64) -> Float64:
        """The second derivatives of the sum of the yields times these weights."""
        log_slopes, by_part = self._log_slopes(at), self._by_part(weights * at.yields)
        mixed = np.zeros(log_slopes.shape)
        for index, slopes in zip(self._shape, self._shape_slopes(at), strict=True):
            mixed[index] = self._by_part(weights * slopes)
        crossed = log_slopes @ mixed.T
        curvature = (log_slopes * by_part) @ log_slopes.T
        own = at.factor_slopes[1] * by_part[self._factor_part]
        diagonal = np.bincount(self._factor, own, len(self.names))
        diagonal[self._shape] += at.even_slopes[1] * (self._even @ (weights * at.scale).ravel())
        np.fill_diagonal(curvature, diagonal)
        return curvature + crossed + crossed.T

    @cached_property
    def bends(self) -> Float64:
        """How far each parameter moves each bin the same way at both +1σ and −1σ, with μ = 1."""
        even = np.zeros((len(self.names), self._n_parts))
        rates = slice(self._n_free, None)
        both_ways = (self._log_up - self._log_down) / 2
        even[self._factor[rates], self._factor_part[rates]] = both_ways
        bends = np.einsum("kpb,pb->kb", even[:, self._part], self.nominal)
        bends[self._shape] += self._even.reshape(-1, *self.nominal.shape).sum(axis=1)
        return bends

    def _by_part(self, cells: Float64) -> Float64:
        return np.bincount(self._part.ravel(), cells.ravel(), self._n_parts).astype(float)

    def _log_slopes(self, at: Prediction) -> Float64:
        log_slopes = np.zeros((len(self.names), self._n_parts))
        log_slopes[self._factor, self._factor_part] = at.factor_slopes[0]
        return log_slopes

    def _shape_slopes(self, at: Prediction) -> Float64:
        slopes = self._odd + at.even_slopes[0][:, None] * self._even
        return slopes.reshape(-1, *self.nominal.shape) * at.scale
