"""What boosting minimises. `raw` is outputs by events; weights are applied elsewhere."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64
from mvakit.methods.trees.quantiles import quantile


class Slopes(NamedTuple):
    """All float32."""

    descent: Array  # minus the gradient, outputs by events
    curvature: Array  # likewise, from 0 to 1
    loss: Array


class Loss(ABC):
    n_outputs = 1
    steepest = 1.0  # no descent is larger
    longest_step = np.inf
    power = 1  # of the target's unit, in that of the loss

    @abstractmethod
    def start(self, y: Array, w: Float64) -> Float64:
        """The best constant for each output."""

    @abstractmethod
    def slopes(self, y: Array, raw: Float32) -> Slopes: ...

    def adapt(self, y: Array, raw: Float32, w: Float64, training: Array) -> None:  # noqa: B027
        """Look at all events before a round."""


class LogLoss(Loss):
    """-ln(p + floor), where p is the probability given to the event's own class.

    Without a floor, a negative weight earns an endless reward as p falls to zero, and scores
    saturate. It grows with the share of negative weights, and is at most 0.005.
    """

    longest_step = 4.0  # Newton overshoots where the curvature vanishes

    def __init__(self, y: Array, w: Float64, n_classes: int) -> None:
        rarest = np.bincount(y, w).min() / w.sum()
        self.floor = float(0.02 * rarest * -w[w < 0].sum() / np.abs(w).sum())
        self.n_classes = n_classes
        self.n_outputs = 1 if n_classes == 2 else n_classes

    def start(self, y: Array, w: Float64) -> Float64:
        logs = np.log(np.bincount(y, w, self.n_classes))
        return logs[1:] - logs[0] if self.n_classes == 2 else logs - logs.mean()

    def slopes(self, y: Array, raw: Float32) -> Slopes:
        if self.n_classes == 2:
            p = np.clip(raw, -30, 30)
            np.exp(np.negative(p, out=p), out=p)
            np.reciprocal(np.add(p, 1, out=p), out=p)
            descent = np.subtract(y, p, dtype=np.float32)
            right = np.abs(descent[0])
            np.subtract(1, right, out=right)
        else:
            p = np.exp(raw - raw.max(axis=0))
            p /= sum(p)
            descent = (y == np.arange(self.n_classes)[:, None]) - p
            right = p[y, np.arange(len(y))]
        p *= 1 - p
        if self.floor:
            descent *= right / (right + self.floor)
            right += self.floor
            p += self.floor
        np.log(np.maximum(right, 1e-7, out=right), out=right)
        return Slopes(descent, p, np.negative(right, out=right))


class SquaredError(Loss):
    power = 2

    def start(self, y: Array, w: Float64) -> Float64:
        return np.array([np.sum(y * w) / w.sum()])

    def adapt(self, y: Array, raw: Float32, w: Float64, training: Array) -> None:
        self.steepest = float(np.abs(y - raw).max())

    def slopes(self, y: Array, raw: Float32) -> Slopes:
        residual = y - raw
        return Slopes(residual, np.ones_like(residual), residual[0] ** 2)


class Huber(Loss):
    """Squared for the given share of the residuals, and linear for the largest.

    The curvature is that of the parabola that touches the loss from above, so no step overshoots.
    As the bend moves from round to round, progress is judged by the absolute error.
    """

    def __init__(self, share: float) -> None:
        self.share = share

    def start(self, y: Array, w: Float64) -> Float64:
        return np.array([quantile(y, w, 0.5)])

    def adapt(self, y: Array, raw: Float32, w: Float64, training: Array) -> None:
        rows = training[:: 1 + len(training) // 20_000]
        size = np.abs(y[rows] - raw[0, rows])
        bend = quantile(size, np.abs(w[rows]), self.share) or size.mean()
        self.steepest = max(float(bend), 1e-12)

    def slopes(self, y: Array, raw: Float32) -> Slopes:
        size = np.abs(y - raw)
        curvature = self.steepest / np.maximum(size, self.steepest)
        return Slopes((y - raw) * curvature, curvature, size[0])


class Pinball(Loss):
    """Its minimum is a quantile. Slopes choose the cuts, and leaves take their own quantiles."""

    def __init__(self, level: float) -> None:
        self.level = level

    def start(self, y: Array, w: Float64) -> Float64:
        return np.array([quantile(y, w, self.level)])

    def slopes(self, y: Array, raw: Float32) -> Slopes:
        descent = np.float32(self.level) - (y < raw)
        return Slopes(descent, np.ones_like(descent), (descent * (y - raw))[0])
