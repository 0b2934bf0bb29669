"""The joint distributions that a `Generator` draws from: a spline flow, and a mixture.

Both see each column as a state and a normal number z (see `Marginal`). The conditions come first.
`score` takes all the states and then all the z. For a column that is to be drawn, a uniform and a
normal random number stand in their place, and the result has what was drawn from them.
"""

from math import log

import numpy as np

from mvakit.arrays import Array, Bool, Float64, Int32, Int64
from mvakit.predictors.base import Predictor
from mvakit.predictors.linear import affine_map
from mvakit.runtime.jit import inline, kernel

SPLINE_BOUND = 3.5  # beyond it, a spline is the identity
LEAST_SLOPE = 1e-6
LOG_SCALE_BOUND = 10.0
_SOFT_LIMIT = -log(LEAST_SLOPE)


class States(Predictor, kind="states"):
    """The states of all columns, and which of them occur together.

    Each state of each column has a slot. `allowed[a, b]` is false where no event can have both,
    such as no jets and a jet's momentum. `score` sets the slots of its input's states to 1.
    """

    counts: Int32  # of the states of each column
    continuous: Bool  # whether a column has a z
    allowed: Bool

    @property
    def n_inputs(self) -> int:
        return len(self.counts)

    @property
    def n_outputs(self) -> int:
        return len(self.allowed)

    @property
    def starts(self) -> Int64:
        """The first slot of each column, and then the number of slots."""
        return np.append(0, np.cumsum(self.counts, dtype=np.int64))

    def check(self) -> None:
        self.need(self.counts.ndim == 1 and (self.counts > 0).all(), "a state in each column")
        self.need(self.continuous.shape == self.counts.shape, "a flag for each column")
        self.need(self.allowed.shape == (self.starts[-1],) * 2, "a flag for each pair of states")

    def score(self, x: Array) -> Array:
        slots = np.zeros((len(x), self.n_outputs))
        np.put_along_axis(slots, x.astype(np.int64) + self.starts[:-1], 1, axis=1)
        return slots

    def drawn(self, column: int, logits: Float64, earlier: Array, uniform: Float64) -> Int64:
        """A column's states, from their logits and the states of the `earlier` columns."""
        starts, occurs = self.starts, self.allowed.diagonal()
        own = slice(*starts[column : column + 2])
        allowed = np.tile(occurs[own], (len(logits), 1))
        for other in np.flatnonzero(self.counts[:column] > 1):
            slots = slice(*starts[other : other + 2])
            pairs = self.allowed[slots, own]
            if not pairs[np.ix_(occurs[slots], occurs[own])].all():
                narrowed = allowed & pairs[earlier[:, other].astype(int)]
                allowed = np.where(narrowed.any(axis=1, keepdims=True), narrowed, allowed)
        return choice(np.where(allowed, logits, -np.inf), uniform)


def choice(logits: Float64, uniform: Float64) -> Int64:
    """For each row, an index that is drawn with a probability in proportion to exp(logits)."""
    cumulative = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
    passed = cumulative[:, :-1] <= (uniform * cumulative[:, -1])[:, None]
    return passed.sum(axis=1)


class Density(Predictor, kind=None):
    states: States
    n_given: int  # the number of conditions

    @property
    def n_inputs(self) -> int:
        return 2 * self.states.n_inputs

    @property
    def n_outputs(self) -> int:
        return self.n_inputs


class SplineFlow(Density, kind="spline_flow"):
    """An autoregressive flow. It draws all states in turn, and then each z.

    Each draw has a network, which takes all that is known by then. That is, in this order: 1,
    the z of the conditions, the slots of the columns with several states, and
    each z that has been drawn, with its `bumps`.

    The networks in `state_networks` give logits. Those in `value_networks` give a location, the
    logarithm of a scale, and the parameters of zuko's `MonotonicRQSTransform`. The location also
    gets a linear term from `trends`.
    """

    state_networks: tuple[Predictor, ...]
    value_networks: tuple[Predictor, ...]
    trends: tuple[Predictor, ...]
    bumps: Float64  # see `FlowLayout.add_value`

    def check(self) -> None:
        self.need(0 <= self.n_given < self.states.n_inputs and self.bumps.ndim == 1, "a feature")
        layout = FlowLayout(self.states, self.n_given, len(self.bumps))
        sizes = self.states.counts[layout.state_columns]
        shapes = [(network.n_inputs, network.n_outputs) for network in self.state_networks]
        self.need(shapes == list(zip(layout.state_widths, sizes, strict=True)), "fitting logits")
        for parts in self.value_networks, self.trends:
            self.need([part.n_inputs for part in parts] == layout.value_widths, "fitting inputs")
        sizes = np.array([network.n_outputs for network in self.value_networks], int)
        self.need(np.all((sizes % 3 == 1) & (sizes > 3)), "the parameters of splines")

    def score(self, x: Array) -> Array:
        layout = FlowLayout(self.states, self.n_given, len(self.bumps))
        result = np.array(x, np.float64)
        state, z = np.split(result, 2, axis=1)
        known = layout.of_conditions(state, z)
        steps = zip(layout.state_columns, layout.state_widths, self.state_networks, strict=True)
        state[:, self.n_given :][:, self.states.counts[self.n_given :] == 1] = 0
        for column, width, network in steps:
            logits = network.score(known[:, :width])
            state[:, column] = self.states.drawn(column, logits, state, state[:, column])
            layout.add_state(known, width, state[:, column])
        networks = zip(self.value_networks, self.trends, strict=True)
        for column, width, (network, trend) in zip(
            layout.value_columns, layout.value_widths, networks, strict=True
        ):
            parameters = network.score(known[:, :width])
            parameters[:, 0] += trend.score(known[:, :width])[:, 0]
            z[:, column] = _from_noise(parameters, np.ascontiguousarray(z[:, column]))
            layout.add_value(known, width, state[:, column], z[:, column], self.bumps)
        return result


class FlowLayout:
    """Where the inputs of a flow's networks lie. Each network takes the first `width` of them."""

    def __init__(self, states: States, n_given: int, n_bumps: int) -> None:
        self.n_given, self.counts = n_given, states.counts
        columns = np.arange(n_given, states.n_inputs)
        self.state_columns = columns[states.counts[columns] > 1]
        self.value_columns = columns[states.continuous[columns]]
        given_slots = sum(count for count in states.counts[:n_given].tolist() if count > 1)
        sizes = [*states.counts[self.state_columns].tolist()]
        sizes += [1 + n_bumps] * len(self.value_columns)
        # The first input is always 1, so that the first network has one.
        *widths, self.width = np.cumsum([1 + n_given + given_slots, *sizes]).tolist()
        self.state_widths: list[int] = widths[: len(self.state_columns)]
        self.value_widths: list[int] = widths[len(self.state_columns) :]

    def of_conditions(self, state: Array, z: Array) -> Float64:
        """The array of all inputs, in which only the conditions are filled in."""
        known, start = np.zeros((len(z), self.width)), 1 + self.n_given
        known[:, 0] = 1
        known[:, 1:start] = z[:, : self.n_given]
        for column in np.flatnonzero(self.counts[: self.n_given] > 1):
            self.add_state(known, start, state[:, column])
            start += self.counts[column]
        return known

    def add_state(self, known: Float64, start: int, state: Array) -> None:
        known[np.arange(len(known)), start + state.astype(np.int64)] = 1

    def add_value(self, known: Float64, start: int, state: Array, z: Array, bumps: Float64) -> None:
        """z itself, and a narrow bump around each of `bumps`, which lets networks see details."""
        z, sharpness = z.clip(-6, 6)[:, None], len(bumps) / 3
        heights = 1 / np.square(1 + np.square((z - bumps) * sharpness) / 3)
        known[:, start : start + 1 + len(bumps)] = np.hstack([z, heights]) * (state == 0)[:, None]


@kernel
def _from_noise(parameters: Float64, noise: Float64) -> Float64:
    """The inverse of each row's rational-quadratic spline, scaled and shifted.

    The formulas are those of Durkan et al., Neural spline flows, arXiv:1906.04032.
    """
    n_bins = parameters.shape[1] // 3
    result, widths, heights = np.empty(len(noise)), np.empty(n_bins), np.empty(n_bins)
    for row in range(len(noise)):
        p, y = parameters[row], noise[row]
        if abs(y) < SPLINE_BOUND:
            _bin_sizes(p[2 : 2 + n_bins], widths)
            _bin_sizes(p[2 + n_bins : 2 + 2 * n_bins], heights)
            k, left, rise = 0, -SPLINE_BOUND, y + SPLINE_BOUND
            while k < n_bins - 1 and rise > heights[k]:
                left += widths[k]
                rise -= heights[k]
                k += 1
            low = _slope(p[1 + 2 * n_bins + k]) if k > 0 else 1.0
            high = _slope(p[2 + 2 * n_bins + k]) if k < n_bins - 1 else 1.0
            mean = heights[k] / widths[k]
            bend = rise * (low + high - 2 * mean)
            a, b, c = heights[k] * (mean - low) + bend, heights[k] * low - bend, -mean * rise
            y = left + widths[k] * 2 * c / (-b - np.sqrt(max(b * b - 4 * a * c, 0.0)))
        result[row] = p[0] + y * np.exp(min(max(p[1], -LOG_SCALE_BOUND), LOG_SCALE_BOUND))
    return result


@inline
def _bin_sizes(raw: Float64, sizes: Float64) -> None:
    for k in range(len(sizes)):
        sizes[k] = np.exp(raw[k] / (1 + abs(2 * raw[k] / _SOFT_LIMIT)))
    factor = 2 * SPLINE_BOUND / sizes.sum()
    for k in range(len(sizes)):
        sizes[k] *= factor


@inline
def _slope(raw: float) -> float:
    return np.exp(raw / (1 + abs(raw / _SOFT_LIMIT)))


class NormalMixture(Density, kind="normal_mixture"):
    """A mixture, in each component of which z is Gaussian and the states are independent.

    The conditions change the components' shares, and the Gaussians within them.
    """

    log_shares: Float64
    log_states: Float64  # components by slots: the logarithm of each state's probability
    means: Float64  # components by columns
    roots: Float64  # the lower Cholesky factor of each component's covariance

    def check(self) -> None:
        size, width = len(self.log_shares), self.states.n_inputs
        self.need(0 <= self.n_given < width and self.log_shares.shape == (size or -1,), "a feature")
        self.need(self.log_states.shape == (size, self.states.n_outputs), "probabilities of states")
        self.need(self.means.shape == (size, width), "a mean for each component")
        self.need(self.roots.shape == (size, width, width), "a covariance for each component")

    def score(self, x: Array) -> Array:
        result, given, starts = np.array(x, np.float64), self.n_given, self.states.starts
        state, z = np.split(result, 2, axis=1)
        # Each condition's distance from each component, in its standard deviations.
        pulls = np.empty((given, len(x), len(self.log_shares)))
        logits = np.tile(self.log_shares, (len(x), 1))
        for j in range(given):
            expected = self.means[:, j] + sum(pulls[k] * self.roots[:, j, k] for k in range(j))
            pulls[j] = (z[:, j, None] - expected) / self.roots[:, j, j]
            logits += self.log_states.T[starts[j] + state[:, j].astype(np.int64)]
            logits -= np.square(pulls[j]) / 2 + np.log(self.roots[:, j, j])
        component = choice(logits, state[:, given])
        # The number that chose the component is still uniform in its later digits.
        state[:, given] = state[:, given] * 2**24 % 1
        for j in range(given, self.states.n_inputs):
            logits = self.log_states[component, starts[j] : starts[j + 1]]
            state[:, j] = self.states.drawn(j, logits, state, state[:, j])
        noise = np.column_stack([*pulls[:, np.arange(len(x)), component], z[:, given:]])
        for k in np.unique(component):
            rows = component == k
            drawn = affine_map(noise[rows], np.ascontiguousarray(self.roots[k].T), self.means[k])
            z[rows, given:] = drawn[:, given:]
        return result
