"""A network that learns to give another model's outputs, with its rounding in the loop.

It is the `IntegerNetwork` in real units: each value is a code times a power of two. The gradient
passes straight through the rounding (Bengio et al., arXiv:1308.3432). It is written in NumPy, so
that linear methods need no PyTorch, and because its steps are too small to pay PyTorch's overhead.

Arrays of values have the events on their last axis. A *channel* is a set of values that share a
width and a range: an input, the pixels of an image, or a unit in all its positions.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mvakit.arrays import Array, Bool, Float32, Int64
from mvakit.predictors.fixed_point import IntegerLayer, IntegerNetwork

OUTPUT_STEP = 2.0**-10  # of the log-odds, or of the target's standard deviation
HIDDEN_BITS = 8  # at most
_HIDDEN_RANGE = 4.0
_WIDEST_INPUT_RANGE = 64.0
_FINEST = 2.0**-18  # no term of a sum has a smaller step, which keeps sums within 32 bits
_BIAS_BITS = 2  # of a bias, below those that are kept
_RIDGE = 1e-6
_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.99  # of Adam


class Wiring(NamedTuple):
    """What a layer reads, as in `IntegerNetwork.taps`, and its number of units."""

    taps: Int64
    n_units: int


@dataclass
class Layer:
    """Its sums are biases + (taps - centres) @ weights."""

    taps: Int64  # (n_positions, n_taps)
    sources: Int64  # (n_taps,): the channel that each tap reads
    channels: slice  # its own
    values: slice  # its own
    scatter: csr_array  # adds the gradients of the taps to those of the values
    centres: Float32  # the mean of each tap, so that dropping a weight shifts no sum


class Curvature(NamedTuple):
    """The second derivatives of the loss, in the Gauss-Newton approximation."""

    weights: list[Float32]
    channels: Float32  # with respect to independent noise on each value of the channel


class Student:
    """`parameters` holds all weights and biases, and training moves those that are `free`."""

    def __init__(
        self,
        wiring: Sequence[Wiring],
        input_channels: Int64,
        input_bits: Int64,
        codes: Array,
        rng: np.random.Generator,
    ) -> None:
        """`codes` are some events at the full `input_bits`. Channels are numbered from 0."""
        n_channels, n_values = input_channels.max() + 1, 1 + len(input_channels)
        self.input_channels, self.layers = input_channels, []
        channel_of = np.append(-1, input_channels)
        for taps, n_units in wiring:
            channels = slice(n_channels, n_channels := n_channels + n_units)
            values = slice(n_values, n_values := n_values + n_units * len(taps))
            ones, read = np.ones(taps.size, np.float32), taps.T.ravel()
            scatter = csr_array((ones, (read, np.arange(taps.size))), (values.start, taps.size))
            centres = np.zeros(taps.shape[1], np.float32)
            sources = channel_of[taps].max(axis=0).clip(0)
            self.layers.append(Layer(taps, sources, channels, values, scatter, centres))
            channel_of = np.append(channel_of, np.r_[channels].repeat(len(taps)))
        self.most_bits = np.full(n_channels, HIDDEN_BITS)
        self.most_bits[input_channels] = input_bits
        self.bits = self.most_bits.copy()
        self.ranges = np.full(n_channels, _HIDDEN_RANGE)
        for channel in range(input_channels.max() + 1):  # about one unit is a standard deviation
            spread = max(codes[:, input_channels == channel].std(), 0.25)
            span = 2.0 ** (self.bits[channel] - round(np.log2(spread)))
            self.ranges[channel] = min(span, _WIDEST_INPUT_RANGE)
        self._shapes = [(taps.shape[1] + 1, n_units) for taps, n_units in wiring]
        self.parameters = np.zeros(sum(a * b for a, b in self._shapes), np.float32)
        self.free = np.ones(len(self.parameters), bool)
        for weights in self.weights if len(wiring) > 1 else ():
            weights[:] = rng.normal(size=weights.shape) / np.sqrt(len(weights))
        self._means, self._squares = np.zeros((2, len(self.parameters)), np.float32)
        self._n_steps = 0

    def by_layer(self, flat: Array) -> list[Array]:
        """Views of an array like `parameters`. The last row of each belongs to the biases."""
        edges = np.cumsum([0, *(a * b for a, b in self._shapes)])
        spans = zip(pairwise(edges), self._shapes, strict=True)
        return [flat[start:stop].reshape(shape) for (start, stop), shape in spans]

    @property
    def weights(self) -> list[Float32]:
        return [block[:-1] for block in self.by_layer(self.parameters)]

    @property
    def steps(self) -> Float32:
        """The value of each channel's lowest bit."""
        return (self.ranges / 2.0**self.bits).astype(np.float32)

    def train(
        self,
        batches: Iterable[tuple[Array, Array]],
        link: Callable[[Array], Array],
        rates: Array,
        pull: Array | float = 0.0,
    ) -> None:
        """Take one step of Adam for each rate. A batch has codes, and the scores to learn.

        The loss is that for which `link(outputs) - scores` is the gradient, plus `pull` times the
        size of each parameter.
        """
        gradient = np.empty_like(self.parameters)
        blocks, run = self.by_layer(gradient), _Pass(self)
        for rate, (codes, scores) in zip(rates, batches, strict=True):
            errors = (link(run.forward(codes).T) - scores).T / len(codes)
            for k, taps, sums in run.backward(errors):
                blocks[k][-1] = sums.sum(axis=1)
                blocks[k][:-1] = taps @ sums.T
            gradient += pull * np.sign(self.parameters)
            self._n_steps += 1
            self._means += (1 - _MEAN_DECAY) * (gradient - self._means)
            self._squares += (1 - _SQUARE_DECAY) * (gradient * gradient - self._squares)
            size = np.float32(rate * np.sqrt(1 - _SQUARE_DECAY**self._n_steps))
            self.parameters -= size * self.free * self._means / (np.sqrt(self._squares) + 1e-8)

    def solve(self, codes: Array, outputs: Array, weights: Array) -> None:
        """Fit the free parameters of the last layer to these outputs, by weighted least squares."""
        run = _Pass(self)
        residuals = outputs - run.forward(codes).T
        taps = np.vstack([run.taps[-1], np.ones(len(codes))])
        gram, slopes = taps * weights @ taps.T, taps * weights @ residuals
        gram += _RIDGE * gram[-1, -1] * np.eye(len(gram))
        for unit, free in enumerate(self.by_layer(self.free)[-1].T):
            run.blocks[-1][free, unit] += np.linalg.solve(gram[free][:, free], slopes[free, unit])

    def fix(self, k: int, which: Bool, values: Array) -> None:
        """Give some weights of layer k these values, and stop training them."""
        self.weights[k][which] = values[which]
        self.by_layer(self.free)[k][:-1] &= ~which

    def centre(self, codes: Array, keep_sums: bool) -> None:
        """Set the `centres` to the means of these events."""
        run = _Pass(self)
        run.start(codes)
        for k, (layer, block) in enumerate(zip(self.layers, run.blocks, strict=True)):
            change = run.values.mean(axis=1)[layer.taps].mean(axis=0) - layer.centres
            layer.centres += change
            if keep_sums:
                block[-1] += change @ block[:-1]
            run.apply(k)

    def rescale(self, codes: Array, saturated: float) -> None:
        """Scale the hidden units so that this share of their values exceeds the range."""
        run = _Pass(self)
        run.forward(codes)
        factors = np.ones(len(self.bits), np.float32)
        for layer, block, sums in zip(self.layers[:-1], run.blocks, run.sums, strict=False):
            top = np.quantile(sums, 1 - saturated, axis=1)
            top[top < sums.std(axis=1) / 4 + 1e-6] = _HIDDEN_RANGE  # hardly ever active
            factors[layer.channels] = np.clip(_HIDDEN_RANGE / top, 0.5, 2)
            block *= factors[layer.channels]
        for layer, weights in zip(self.layers, self.weights, strict=True):
            weights /= factors[layer.sources, None]
            layer.centres *= factors[layer.sources]

    def curvature(self, codes: Array, noise: Callable[[Array], Array]) -> Curvature:
        """`noise` draws, for given outputs, errors whose covariance is the loss's curvature."""
        run = _Pass(self)
        errors = noise(run.forward(codes).T).T / np.float32(np.sqrt(len(codes)))
        of_weights: list[Array] = []
        of_channels = np.zeros(len(self.bits), np.float32)
        for k, taps, sums in run.backward(errors, to_inputs=True):
            layer = self.layers[k]
            of_channels[layer.channels] = np.square(sums).sum(axis=1)
            if len(layer.taps) == 1:
                of_weights.insert(0, np.square(taps) @ np.square(sums).T)
            else:  # the positions of one event add up coherently
                taps, sums = (a.reshape(len(a), -1, len(codes)).T for a in (taps, sums))
                total = np.zeros_like(self.weights[k])
                for of_taps, of_sums in zip(taps, sums, strict=True):
                    total += np.square(of_taps.T @ of_sums)
                of_weights.insert(0, total)
        inputs = np.square(run.gradients[1 : 1 + len(self.input_channels)]).sum(axis=1)
        np.add.at(of_channels, self.input_channels, inputs)
        return Curvature(of_weights, of_channels)

    def outputs(self, codes: Array) -> Array:
        return _Pass(self).forward(codes).T

    def as_integers(self, weights: Sequence[Array]) -> IntegerNetwork:
        """The network with these `weights`, which are sums of a few powers of two."""
        used = np.zeros(len(self.bits), bool)
        used[self.layers[-1].channels] = True
        steps = self.steps.astype(float)
        steps[self.layers[-1].channels] = OUTPUT_STEP
        layers: list[IntegerLayer] = []
        for layer, block, matrix in reversed(
            list(zip(self.layers, self.by_layer(self.parameters), weights, strict=True))
        ):
            own = layer.channels
            matrix = matrix * used[own] * (self.bits[layer.sources, None] > 0)
            integers = np.rint(matrix * steps[layer.sources, None] / _FINEST).astype(np.int64)
            # With half a step added, the shift rounds to the nearest.
            bias = ((block[-1] - layer.centres @ matrix) / steps[own] + 0.5) * used[own]
            step = (steps[own] / _FINEST).astype(np.int64)
            common = np.bitwise_or.reduce(integers, axis=0) | step
            spare = np.log2(common & -common).astype(int)  # lower bits that are 0 in all terms
            shifts = np.log2(step >> spare).astype(int)
            kept = np.minimum(shifts, _BIAS_BITS)
            biases = np.floor(bias * 2.0**kept + (shifts > kept) / 2).astype(int) << shifts - kept
            bits = self.bits[own] * used[own]
            layers.insert(0, IntegerLayer(layer.taps, integers >> spare, biases, shifts, bits))
            used[layer.sources[integers.any(axis=1)]] = True
        return IntegerNetwork.of((self.bits * used)[self.input_channels], layers)


class _Pass:
    """One batch on its way through the network and back."""

    def __init__(self, student: Student) -> None:
        self.layers, self.blocks = student.layers, student.by_layer(student.parameters)
        self.steps, inputs = student.steps[:, None], student.input_channels
        self.tops = (2.0**student.bits - 1).astype(np.float32)[:, None]
        self.dropped = (student.most_bits - student.bits)[inputs, None].astype(np.uint16)
        self.input_steps = self.steps[inputs]

    def start(self, codes: Array) -> None:
        self.values = np.zeros((self.layers[-1].values.start, len(codes)), np.float32)
        self.values[1 : 1 + codes.shape[1]] = (codes.T >> self.dropped) * self.input_steps
        self.taps: list[Float32] = []
        self.sums: list[Float32] = []

    def apply(self, k: int) -> None:
        layer, block = self.layers[k], self.blocks[k]
        taps = self.values[layer.taps.T].reshape(len(layer.centres), -1)
        taps -= layer.centres[:, None]
        sums = block[:-1].T @ taps
        sums += block[-1, :, None]
        self.taps.append(taps)
        self.sums.append(sums)
        if layer is not self.layers[-1]:
            step = self.steps[layer.channels]
            codes = np.minimum(np.rint(np.maximum(sums, 0) / step), self.tops[layer.channels])
            self.values[layer.values] = (codes * step).reshape(-1, self.values.shape[1])

    def forward(self, codes: Array) -> Float32:
        self.start(codes)
        for k in range(len(self.layers)):
            self.apply(k)
        return self.sums[-1]

    def backward(
        self, errors: Array, to_inputs: bool = False
    ) -> Iterator[tuple[int, Float32, Float32]]:
        """Yields each layer's number, its centred taps, and the gradient of its sums."""
        self.gradients = np.zeros_like(self.values)
        n_events, first_hidden = self.values.shape[1], self.layers[0].values.start
        for k, layer in reversed(list(enumerate(self.layers))):
            if layer is self.layers[-1]:
                gradient = errors.astype(np.float32)
            else:
                sums, own = self.sums[k], layer.channels
                passes = (sums > 0) & (sums < self.steps[own] * (self.tops[own] + 0.5))
                gradient = self.gradients[layer.values].reshape(sums.shape) * passes
            yield k, self.taps[k], gradient
            if to_inputs or layer.taps.max() >= first_hidden:
                of_taps = np.dot(self.blocks[k][:-1], gradient).reshape(-1, n_events)
                self.gradients[: layer.values.start] += layer.scatter @ of_taps
