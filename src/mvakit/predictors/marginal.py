"""The distribution of one feature on its own, with its spikes and edges."""

from dataclasses import field

import numpy as np
import scipy  # which loads `special` only when it is used

from mvakit.arrays import Array, Bool, Float32, Float64, Int64
from mvakit.predictors.base import Predictor

MOST_DECIMALS = 6
_FARTHEST = 5.0


class Marginal(Predictor, kind="marginal"):
    """Describes a value by a *state* and a number z, which is normally distributed.

    State k > 0 stands for `special[k - 1]`: a category, a spike, or NaN. In state 0, z gives the
    value through the quantile function, which is linear between the knots (`fractions`, `values`).
    So no value lies outside the knots. A feature whose values are all special has no knots.

    `score` takes the state and z, and gives the value.
    """

    special: Float32  # rising, with any NaN last
    fractions: Float64
    values: Float64
    decimals: int = -1  # to which the values are rounded: 0 for integers, and -1 for not at all
    stepped: bool = False  # whether no value lies between the knots
    missing_as: Float64 = field(default_factory=lambda: np.empty(0))  # a mark to write for NaN

    @property
    def n_inputs(self) -> int:
        return 2

    @property
    def n_outputs(self) -> int:
        return 1

    def check(self) -> None:
        self.need(self.special.ndim == self.values.ndim == self.missing_as.ndim == 1, "lists")
        self.need(self.decimals <= MOST_DECIMALS, "fewer decimals")
        self.need(self.fractions.shape == self.values.shape, "a fraction for each value")
        self.need(self.values.size > 1 or (self.special.size and not self.values.size), "values")

    @property
    def n_states(self) -> int:
        return len(self.special) + 1

    @property
    def has_curve(self) -> bool:
        return bool(self.values.size)

    @property
    def is_smooth(self) -> bool:
        """Whether any value between two of state 0 could occur as well, apart from rounding."""
        return self.has_curve and not self.stepped

    def score(self, x: Array) -> Array:
        values = np.append(np.nan, self.special)[x[:, 0].astype(np.int64)]
        if self.has_curve:
            on_curve = np.interp(scipy.special.ndtr(x[:, 1]), self.fractions, self.values)
            values = np.where(x[:, 0] == 0, self.limited(on_curve), values)
        return values[:, None]

    def limited(self, values: Array) -> Array:
        """Within the range of the knots, and rounded if the feature is."""
        values = np.clip(values, self.values[0], self.values[-1])
        return values if self.decimals < 0 else np.round(values, self.decimals)

    def state_of(self, values: Array) -> Int64:
        if not self.special.size:
            return np.zeros(len(values), np.int64)
        place = np.searchsorted(self.special, values).clip(max=len(self.special) - 1)
        found = self.special[place]
        matches: Bool = (found == values) | (np.isnan(found) & np.isnan(values))
        return np.where(matches, place + 1, 0)

    def normal_of(self, values: Array, within: Array | float = 0.5) -> Float64:
        """The z of these values, or 0 for NaN.

        A value that many events share covers an interval of z. `within` says where in it, from 0
        to 1. Random numbers there make z continuous.
        """
        if not self.has_curve:
            return np.zeros(len(values))
        if self.decimals >= 0 and not self.stepped:
            values = values + (np.asarray(within, np.float64) - 0.5) / 10**self.decimals
        high = np.interp(values, self.values, self.fractions)
        low = np.interp(-values, -self.values[::-1], self.fractions[::-1])
        fractions = low + within * (high - low)
        # The knots at 0 and 1 would give an infinite z.
        fractions = np.where(fractions <= 0, self.fractions[1] / 2, fractions)
        fractions = np.where(fractions >= 1, (1 + self.fractions[-2]) / 2, fractions)
        return np.nan_to_num(scipy.special.ndtri(fractions)).clip(-_FARTHEST, _FARTHEST)
