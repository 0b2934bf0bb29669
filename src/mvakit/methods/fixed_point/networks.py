"""The shapes of the integer networks that follow a linear model, an `mlp` or a `cnn`."""

from collections.abc import Sequence
from math import inf, prod
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Int64
from mvakit.interop.firmware.cost import Cost, levels_of_sums
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.budget import Budget, Design
from mvakit.methods.fixed_point.lesson import Lesson
from mvakit.methods.fixed_point.ports import fit_ports, with_flags
from mvakit.methods.fixed_point.schooling import student_designs
from mvakit.methods.fixed_point.student import Wiring
from mvakit.predictors.base import Predictor

_INPUT_BITS = 12  # at most
# A linear model relies on its tails and on values beyond them, and has bits to spare.
_LINEAR_RANGES = {"wasted_bits": 4.0, "margin": 0.25}
_FEWEST_LUTS = 40  # for each output, and for each position of a convolution
# A hidden layer is left out if the latency would leave a sum with fewer terms than these.
_TERMS_FOR_A_LAYER, _TERMS_FOR_A_FURTHER_LAYER = 4, 8
_FEWEST_TERMS = 2
_PRODUCTS_A_LUT, _MOST_PRODUCTS = 1.5, 400_000  # with which a convolutional network starts
_FEWEST_CHANNELS = 4
_KERNEL_SIDE, _STRIDE = 3, 2


class Tower(NamedTuple):
    """The convolutions of one image."""

    columns: Int64  # those of its pixels, with the shape (n_channels, *sides)
    widths: Sequence[int]


def dense_widths(budget: Budget) -> list[int]:
    """The hidden layers with which an `mlp` starts, before it is pruned."""
    if budget.luts == inf:
        return [48, 48]
    return [int(np.clip(0.6 * np.sqrt(budget.luts), 16, 128))] * 2


def smallest_cost(data: TrainingSet, towers: Sequence[Tower], clock_mhz: float) -> Cost:
    n_outputs = data.n_classes if data.n_classes > 2 else data.y[0].size
    wiring = _wiring(data.x.shape[1], towers, [], n_outputs)
    n_sums = n_outputs + sum(len(taps) for taps, _ in wiring[:-1])
    return Cost.of(_FEWEST_LUTS * n_sums, levels_of_sums([_FEWEST_TERMS] * len(wiring)), clock_mhz)


def network_designs(
    teacher: Predictor,
    data: TrainingSet,
    budget: Budget,
    rng: np.random.Generator,
    hidden: Sequence[int] = (),
    towers: Sequence[Tower] = (),
) -> list[Design]:
    """`hidden` are the widths of the dense layers. Without any layer, the designs are linear."""
    groups = [channel.ravel() for tower in towers for channel in tower.columns]
    ranges = {} if hidden or towers else _LINEAR_RANGES
    ports = fit_ports(data, _INPUT_BITS, budget.clock_mhz, groups, **ranges)
    channels = np.arange(data.x.shape[1])
    has_missing = np.isnan(data.x.min(axis=0)) & bool(hidden or towers)
    for columns in groups:
        channels[columns], has_missing[columns] = columns[0], False
    ports = with_flags(ports, np.flatnonzero(has_missing))
    channels = np.append(channels, np.arange(len(channels), ports.n_outputs))
    channels = np.unique(channels, return_inverse=True)[1]
    wiring = _starting_wiring(ports.n_outputs, towers, list(hidden), teacher.n_outputs, budget)
    fewest = smallest_cost(data, towers, budget.clock_mhz).luts
    return student_designs(
        wiring, ports, channels, Lesson(teacher, ports, data, rng), budget, fewest
    )


def _starting_wiring(
    n_inputs: int, towers: Sequence[Tower], hidden: list[int], n_outputs: int, budget: Budget
) -> list[Wiring]:
    """Leave out the layers that the latency does not allow, and channels far beyond the LUTs."""
    n_others = 1 + sum(len(tower.widths) for tower in towers)
    while hidden:
        terms = _TERMS_FOR_A_LAYER if n_others + len(hidden) == 2 else _TERMS_FOR_A_FURTHER_LAYER
        if levels_of_sums([terms] * (n_others + len(hidden))) <= budget.levels:
            break
        hidden.pop()
    while True:
        wiring = _wiring(n_inputs, towers, hidden, n_outputs)
        widest = max((width for tower in towers for width in tower.widths), default=0)
        n_products = sum(taps.size * n_units for taps, n_units in wiring)
        most = min(_PRODUCTS_A_LUT * budget.luts, _MOST_PRODUCTS)
        if n_products <= most or widest <= 2 * _FEWEST_CHANNELS:
            return wiring
        towers = [
            Tower(columns, [min(w, max(3 * w // 4, _FEWEST_CHANNELS)) for w in widths])
            for columns, widths in towers
        ]


def _wiring(
    n_inputs: int, towers: Sequence[Tower], hidden: Sequence[int], n_outputs: int
) -> list[Wiring]:
    """Each tower's convolutions, and then dense layers on their results and the other inputs."""
    wiring, results, n_values = [], [], 1 + n_inputs
    scalars = np.arange(n_inputs)
    for columns, widths in towers:
        scalars, values = np.setdiff1d(scalars, columns), 1 + columns
        for width in widths:
            taps, sides = _patches(values)
            wiring.append(Wiring(taps, width))
            values = n_values + np.arange(width * len(taps)).reshape(width, *sides)
            n_values += values.size
        results.append(values.ravel())
    values = np.concatenate([*results, 1 + scalars])
    for width in (*hidden, n_outputs):
        wiring.append(Wiring(values[None], width))
        values, n_values = n_values + np.arange(width), n_values + width
    return wiring


def _patches(values: Int64) -> tuple[Int64, tuple[int, ...]]:
    """The taps of a convolution that halves each side, and the new sides.

    A stride costs a fraction of the logic of pooling, which computes values only to drop them.
    """
    n_dimensions = values.ndim - 1
    padded = np.pad(values, [(0, 0), *((side % 2, 1) for side in values.shape[1:])])
    windows = np.lib.stride_tricks.sliding_window_view(
        padded, (_KERNEL_SIDE,) * n_dimensions, tuple(range(1, values.ndim))
    )[:, *[slice(None, None, _STRIDE)] * n_dimensions]
    sides = windows.shape[1 : values.ndim]
    return np.moveaxis(windows, 0, n_dimensions).reshape(prod(sides), -1), sides
