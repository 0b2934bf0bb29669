"""Training the networks of a flow. They are stacked, so that one product serves them all."""

from collections.abc import Iterator
from itertools import pairwise
from math import cos, log, pi
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor
from zuko.transforms import MonotonicRQSTransform

from mvakit.arrays import Array, Bool, Float64
from mvakit.errors import Error
from mvakit.methods.generation.base import Latent
from mvakit.predictors.dense import Activation, Dense
from mvakit.predictors.densities import (
    LEAST_SLOPE,
    LOG_SCALE_BOUND,
    SPLINE_BOUND,
    FlowLayout,
    SplineFlow,
)
from mvakit.records.details import LossCurve

_EPOCHS, _FEWEST_STEPS = 150, 300
_MOST_PRODUCTS = 3e11  # in the forward passes of a training of the default length
_SPLINE_PRODUCTS = 8000  # a spline takes as long as this many
_BUMPS, _BUMP_EVENTS, _BUMP_FEATURES = 6, 3000, 40  # for fewer events or more features, none
_CHECKS, _MOST_VALIDATION, _MOST_LINE_EVENTS = 40, 5000, 10_000
_TOLERANCE = 0.03  # a later network is preferred, unless its validation loss is higher by this
_SLOWER, _SLOWEST = 0.5, 0.02
_AVERAGED_STEPS = 50
_ADAM_RATE = 0.16  # relative to that of Muon
_FLOOR = 1e-3


class FlowOptions(NamedTuple):
    n_units: int
    n_layers: int
    n_bins: int
    n_steps: int | None
    batch_size: int
    learning_rate: float
    weight_decay: float


class Stack:
    """Networks of one shape. The first index of each parameter is the network.

    All get the same inputs, of which network k uses the first `widths[k]`.
    """

    def __init__(self, widths: list[int], n_outputs: int, options: FlowOptions) -> None:
        self.widths, size, width = widths, len(widths), max(widths)
        self.mask = (torch.arange(width) < torch.tensor(widths)[:, None])[:, :, None].float()
        sizes = [width, *[options.n_units] * options.n_layers]
        self.hidden = [torch.randn(size, a, b) / a**0.5 for a, b in pairwise(sizes)]
        self.last = torch.zeros(size, options.n_units, n_outputs)
        self.biases = [torch.zeros(size, 1, n) for n in [*sizes[1:], n_outputs]]
        self.trend = torch.zeros(size, width, 1)
        self.parameters = [*self.hidden, self.last, *self.biases, self.trend]
        for parameter in self.parameters:
            parameter.requires_grad_()

    def outputs(self, known: Tensor) -> Tensor:
        """Networks by events by outputs."""
        layer = known[:, : self.mask.shape[1]] @ (self.hidden[0] * self.mask) + self.biases[0]
        for weights, bias in zip([*self.hidden[1:], self.last], self.biases[1:], strict=True):
            layer = torch.baddbmm(bias, torch.nn.functional.elu(layer), weights)
        return layer

    def log_likelihoods(self, known: Tensor, state: Tensor, z: Tensor, floor: float) -> Tensor:
        """Networks by events, from the `state` and `z` that each network draws, in that shape."""
        raise NotImplementedError

    def network(self, k: int, n_outputs: int | None = None) -> Dense:
        weights = [parameter[k].detach().numpy() for parameter in (*self.hidden, self.last)]
        biases = [parameter[k, 0].detach().numpy() for parameter in self.biases]
        weights[0] = weights[0][: self.widths[k]]
        weights[-1], biases[-1] = weights[-1][:, :n_outputs], biases[-1][:n_outputs]
        activations: list[Activation] = ["elu" for _ in self.hidden]
        return Dense(tuple(weights), tuple(biases), (*activations, "identity"))


class StateStack(Stack):
    def __init__(
        self, widths: list[int], counts: Array, state: Array, options: FlowOptions
    ) -> None:
        """`state` is networks by events. Each network starts from the frequencies there."""
        super().__init__(widths, int(counts.max()), options)
        seen = np.array([np.bincount(row, minlength=counts.max()) for row in state]) + 0.1
        self.biases[-1].data[:, 0] = torch.tensor(np.log(seen / seen.max(axis=1, keepdims=True)))
        self.padding = (torch.arange(counts.max()) >= torch.tensor(counts)[:, None])[:, None]

    def log_likelihoods(self, known: Tensor, state: Tensor, z: Tensor, floor: float) -> Tensor:
        logits = self.outputs(known).masked_fill(self.padding, -1e9)
        found = logits.log_softmax(-1).gather(-1, state[..., None])[..., 0]
        return torch.logaddexp(found, torch.tensor(log(floor))) if floor else found


class ValueStack(Stack):
    """Each network corrects a linear fit, in units of that fit's residuals."""

    def __init__(self, widths: list[int], options: FlowOptions) -> None:
        super().__init__(widths, 3 * options.n_bins + 1, options)
        self.sizes = [1, 1, options.n_bins, options.n_bins, options.n_bins - 1]
        self.slopes, self.scales = torch.zeros(len(widths), max(widths)), torch.ones(len(widths), 1)

    def fit_lines(self, events: "Events", rows: Tensor) -> None:
        for k, width in enumerate(self.widths):
            some = rows[events.state[k, rows] == 0]
            some = some[:: len(some) // _MOST_LINE_EVENTS + 1]
            x, z, w = (
                events.known[some, :width].double(),
                events.z[k, some].double(),
                events.w[some],
            )
            w = w.abs().double() / w.abs().mean()
            if (size := len(w) / w.square().mean()) > 3 * width:
                slopes = torch.linalg.solve(x.T * w @ x + torch.eye(width), x.T @ (w * z))
                variance = (w * (z - x @ slopes).square()).mean() * (size + width) / (size - width)
                self.slopes[k, :width], self.scales[k] = slopes, variance.sqrt().clamp(1e-3)

    def transformed(self, known: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """The normal number that each z is drawn from, and the logarithm of its derivative."""
        location, log_scale, *shape = self.outputs(known).split(self.sizes, -1)
        trend = self._slopes() @ known[:, : self.mask.shape[1]].T
        log_scale = (log_scale[..., 0] + self.scales.log()).clamp(-LOG_SCALE_BOUND, LOG_SCALE_BOUND)
        residual = z - trend - location[..., 0] * self.scales
        spline = MonotonicRQSTransform(*shape, bound=SPLINE_BOUND, slope=LEAST_SLOPE)
        noise, log_slope = spline.call_and_ladj(residual / log_scale.exp())
        return noise, log_slope - log_scale

    def _slopes(self) -> Tensor:
        return self.slopes + (self.trend * self.mask)[..., 0] * self.scales

    def log_likelihoods(self, known: Tensor, state: Tensor, z: Tensor, floor: float) -> Tensor:
        noise, log_slope = self.transformed(known, z)
        found = log_slope - noise.square() / 2
        if floor:
            found = torch.logaddexp(found, log(floor) - z.square() / 2)
        return found * (state == 0)

    def network(self, k: int, n_outputs: int | None = None) -> Dense:
        network, scale = super().network(k), float(self.scales[k])
        weights, bias = network.weights[-1].copy(), network.biases[-1].copy()
        weights[:, 0] *= scale
        bias[:2] = bias[0] * scale, bias[1] + log(scale)
        return Dense(
            (*network.weights[:-1], weights), (*network.biases[:-1], bias), network.activations
        )

    def trend_of(self, k: int) -> Dense:
        slopes = self._slopes()[k, : self.widths[k], None].detach().numpy()
        return Dense((slopes,), (np.zeros(1, np.float32),), ("identity",))


class Optimiser:
    """Muon for the hidden layers and AdamW for the rest, with a running average of the weights.

    Muon (K. Jordan et al., 2024) orthogonalises each step. PyTorch's own takes no stacks.
    """

    def __init__(self, stack: Stack, options: FlowOptions) -> None:
        self.stack, self.decay = stack, options.weight_decay
        self.paces = torch.ones(len(stack.widths), 1, 1)  # a factor on each network's steps
        self.others = stack.parameters[len(stack.hidden) :]
        self.adam = torch.optim.AdamW(self.others, weight_decay=self.decay, fused=True)
        self.momenta = [torch.zeros_like(weights) for weights in stack.hidden]
        self.averages = [parameter.detach().clone() for parameter in stack.parameters]

    @torch.no_grad()
    def step(self, rate: float, averaged: int) -> None:
        gradients = [p.grad for p in self.stack.parameters if p.grad is not None]
        # Each network's gradient is limited on its own, so that an outlier upsets none.
        norms = sum(g.square().sum((1, 2), keepdim=True) for g in gradients) ** 0.5
        factors = (3 / torch.as_tensor(norms)).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(factors).nan_to_num_(0.0)
        self.adam.param_groups[0]["lr"] = _ADAM_RATE * rate
        before = [parameter.clone() for parameter in self.others]
        self.adam.step()
        for parameter, old in zip(self.others, before, strict=True):
            parameter.lerp_(old, 1 - self.paces)
        for weights, momentum, gradient in zip(
            self.stack.hidden, self.momenta, gradients, strict=False
        ):
            direction = _orthogonalised(gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95))
            weights.addcmul_(direction.add_(weights, alpha=self.decay), self.paces, value=-rate)
        for average, parameter in zip(self.averages, self.stack.parameters, strict=True):
            average.lerp_(parameter, 1 / averaged)
            parameter.grad = None

    @torch.no_grad()
    def go_back(self, networks: Tensor, kept: list[Tensor]) -> None:
        """Return these networks to their kept weights, from where they go on more slowly."""
        self.paces[networks] *= _SLOWER
        for parameter, average, copy in zip(
            self.stack.parameters, self.averages, kept, strict=True
        ):
            parameter[networks] = average[networks] = copy[networks]

    def swap_with_averages(self) -> None:
        for average, parameter in zip(self.averages, self.stack.parameters, strict=True):
            average.data, parameter.data = parameter.data, average.data


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Four Newton-Schulz steps bring the singular values of each matrix near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(x, gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Events(NamedTuple):
    """Those that one stack learns from."""

    known: Tensor  # events by inputs
    state: Tensor  # networks by events
    z: Tensor
    w: Tensor
    floor: float

    def losses(self, stack: Stack, rows: Tensor) -> Tensor:
        """The weighted sum of each network's negative log likelihood."""
        state, z = self.state[:, rows], self.z[:, rows]
        return -stack.log_likelihoods(self.known[rows], state, z, self.floor) @ self.w[rows]


def train_flow(
    latent: Latent, w: Float64, validation: Bool, options: FlowOptions
) -> tuple[SplineFlow, LossCurve]:
    states, state, z = latent.states, latent.state, latent.z
    effective = w.sum() ** 2 / np.square(w).sum()
    n_bumps = _BUMPS if effective >= _BUMP_EVENTS and z.shape[1] <= _BUMP_FEATURES else 0
    bumps = ndtri((np.arange(n_bumps) + 0.5) / n_bumps)
    layout = FlowLayout(states, latent.n_given, n_bumps)
    known = _inputs(layout, latent, bumps)
    # A negative weight gains without limit from a density of zero, unless there is a floor.
    floor = _FLOOR if (w < 0).any() else 0.0
    n_steps = options.n_steps or _default_steps(layout, int((~validation).sum()), options)
    curves = []

    def events_of(columns: Array) -> Events:
        drawn = torch.tensor(state.T[columns]), torch.tensor(z.T[columns]).float()
        return Events(known, *drawn, torch.tensor(w / w.mean()).float(), floor)

    state_networks, value_networks, trends = [], [], []
    if len(columns := layout.state_columns):
        counts = states.counts[columns]
        smaller = options._replace(n_units=-(-options.n_units // 2), n_layers=2)
        of_states = StateStack(layout.state_widths, counts, state.T[columns], smaller)
        curves.append(_train(of_states, events_of(columns), validation, n_steps, options))
        state_networks = [of_states.network(k, states.counts[j]) for k, j in enumerate(columns)]
    if len(columns := layout.value_columns):
        of_values, events = ValueStack(layout.value_widths, options), events_of(columns)
        of_values.fit_lines(events, torch.tensor(np.flatnonzero(~validation)))
        curves.append(_train(of_values, events, validation, n_steps, options))
        value_networks = [of_values.network(k) for k in range(len(columns))]
        trends = [of_values.trend_of(k) for k in range(len(columns))]
    length = max(map(len, curves), default=1)  # one stack may have stopped before the other
    padded = (np.pad(curve, [(0, length - len(curve)), (0, 0)], "edge") for curve in curves)
    training, validated = sum(padded, np.zeros((length, 2))).T
    loss: LossCurve = {"unit": "checks", "training": training}
    if validation.any():
        loss["validation"] = validated
    networks = tuple(state_networks), tuple(value_networks), tuple(trends)
    return SplineFlow(states, latent.n_given, *networks, bumps), loss


def _inputs(layout: FlowLayout, latent: Latent, bumps: Float64) -> Tensor:
    known = layout.of_conditions(latent.state, latent.z)
    for column, start in zip(layout.state_columns, layout.state_widths, strict=True):
        layout.add_state(known, start, latent.state[:, column])
    for column, start in zip(layout.value_columns, layout.value_widths, strict=True):
        layout.add_value(known, start, latent.state[:, column], latent.z[:, column], bumps)
    return torch.tensor(known, dtype=torch.float32)


def _default_steps(layout: FlowLayout, n_events: int, options: FlowOptions) -> int:
    """A number of passes over the events, as far as the time allows."""
    units = options.n_units
    of_one = units * (layout.width + options.n_layers * units) + _SPLINE_PRODUCTS
    products = of_one * (len(layout.value_widths) + len(layout.state_widths) / 4)
    affordable = _MOST_PRODUCTS / (max(products, 100_000) * options.batch_size)
    return int(max(min(_EPOCHS * n_events / options.batch_size, affordable), _FEWEST_STEPS))


def _train(
    stack: Stack, events: Events, validation: Bool, n_steps: int, options: FlowOptions
) -> Float64:
    """Leave each network at its best, and return the training and validation loss of each check."""
    optimiser = Optimiser(stack, options)
    training_rows, held_out = (torch.tensor(np.flatnonzero(r)) for r in (~validation, validation))
    held_out = held_out[:: len(held_out) // _MOST_VALIDATION + 1]
    batches = _batches(training_rows, options.batch_size)
    kept = [parameter.detach().clone() for parameter in stack.parameters]
    best, curve = torch.full((len(stack.widths),), torch.inf), []
    for start, stop in pairwise(np.linspace(0, n_steps, min(_CHECKS, n_steps) + 1).astype(int)):
        total = 0.0
        for step, rows in zip(range(start, stop), batches, strict=False):
            loss = events.losses(stack, rows).sum() / len(rows)
            loss.backward()
            total += loss.item()
            rate = options.learning_rate * _schedule((step + 0.5) / n_steps)
            optimiser.step(rate, min(_AVERAGED_STEPS, 1 + step // 10))
        optimiser.swap_with_averages()
        with torch.no_grad():
            losses = torch.zeros_like(best)
            if (weight := events.w[held_out].sum()) > 0:
                parts = (events.losses(stack, rows) for rows in held_out.split(1024))
                losses = sum(parts, losses) / weight
            best = torch.fmin(best, losses)
            good = losses <= best + _TOLERANCE
            for copy, parameter in zip(kept, stack.parameters, strict=True):
                copy[good] = parameter[good]
        optimiser.swap_with_averages()
        optimiser.go_back(~good, kept)
        curve.append((total / (stop - start), float(losses.sum())))
        if optimiser.paces.max() < _SLOWEST:
            break
    if not best.isfinite().all():
        raise Error("The flow's training has diverged. Lower learning_rate.")
    for copy, parameter in zip(kept, stack.parameters, strict=True):
        parameter.data = copy
    return np.array(curve)


def _batches(rows: Tensor, size: int) -> Iterator[Tensor]:
    while True:
        yield from rows[torch.randperm(len(rows))].tensor_split(max(len(rows) // size, 1))


def _schedule(progress: float) -> float:
    """The learning rate rises for a tenth of the training, and then falls to zero as a cosine."""
    return 10 * progress if progress < 0.1 else (1 + cos(pi * (progress - 0.1) / 0.9)) / 2
