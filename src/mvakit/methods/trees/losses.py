"""The losses that gradient boosting minimises.

`raw` is the raw prediction, of shape (n_outputs, n_events): log-odds for a classification, and the
standardised target for a regression. The booster multiplies the derivatives by the event weights.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64
from mvakit.methods.trees.quantiles import quantile


class Derivatives(NamedTuple):
    """Each event's loss and its derivatives with respect to `raw`, all in float32."""

    negative_gradient: Array  # (n_outputs, n_events)
    hessian: Array  # (n_outputs, n_events), between 0 and 1
    loss: Array  # (n_events,)


class Loss(ABC):
    """A loss function."""

    n_outputs = 1
    max_gradient = 1.0  # no gradient of the current round is larger in absolute value
    max_leaf_value = np.inf  # the largest absolute value of a leaf, before the learning rate
    scale_power = 1  # scaling the target by s scales the loss by s to this power

    @abstractmethod
    def baseline(self, y: Array, w: Float64) -> Float64:
        """The constant prediction that has the smallest loss, one for each output."""

    @abstractmethod
    def derivatives(self, y: Array, raw: Float32) -> Derivatives: ...

    def start_round(self, y: Array, raw: Float32, w: Float64, training_indices: Array) -> None:  # noqa: B027
        """Update `max_gradient`, where it depends on the current residuals."""


class LogLoss(Loss):
    """The cross entropy -ln(p + floor), where p is the probability given to the true class.

    Without the floor, an event of negative weight would lower the loss without limit as p falls to
    zero, and scores would saturate. The floor is proportional to the fraction of negative weight,
    and is at most 0.005.
    """

    max_leaf_value = 4.0  # a Newton step overshoots where the hessian is near zero

    def __init__(self, y: Array, w: Float64, n_classes: int) -> None:
        rarest_fraction = np.bincount(y, w).min() / w.sum()
        self.floor = float(0.02 * rarest_fraction * -w[w < 0].sum() / np.abs(w).sum())
        self.n_classes = n_classes
        self.n_outputs = 1 if n_classes == 2 else n_classes

    def baseline(self, y: Array, w: Float64) -> Float64:
        log_weights = np.log(np.bincount(y, w, self.n_classes))
        if self.n_classes == 2:
            return log_weights[1:] - log_weights[0]
        return log_weights - log_weights.mean()

    def derivatives(self, y: Array, raw: Float32) -> Derivatives:
        # `p_true` is the probability of the event's true class. Arrays are reused, for speed.
        if self.n_classes == 2:
            p = np.clip(raw, -30, 30)
            np.exp(np.negative(p, out=p), out=p)
            np.reciprocal(np.add(p, 1, out=p), out=p)
            negative_gradient = np.subtract(y, p, dtype=np.float32)
            p_true = np.abs(negative_gradient[0])
            np.subtract(1, p_true, out=p_true)
        else:
            p = raw - raw.max(axis=0)
            p /= sum(np.exp(p, out=p))
            is_true = (y == np.arange(self.n_classes, dtype=y.dtype)[:, None]).astype(np.float32)
            p_true = np.einsum("ij,ij->j", is_true, p)
            negative_gradient = np.subtract(is_true, p, out=is_true)
        hessian = np.multiply(p, 1 - p, out=p)
        if self.floor:
            negative_gradient *= p_true / (p_true + self.floor)
            p_true += self.floor
            hessian += self.floor
        np.log(np.maximum(p_true, 1e-7, out=p_true), out=p_true)
        return Derivatives(negative_gradient, hessian, np.negative(p_true, out=p_true))


class SquaredError(Loss):
    """The squared residual, whose minimum is the mean."""

    scale_power = 2

    def baseline(self, y: Array, w: Float64) -> Float64:
        return np.array([np.sum(y * w) / w.sum()])

    def start_round(self, y: Array, raw: Float32, w: Float64, training_indices: Array) -> None:
        self.max_gradient = float(np.abs(y - raw).max())

    def derivatives(self, y: Array, raw: Float32) -> Derivatives:
        residual = y - raw
        return Derivatives(residual, np.ones_like(residual), residual[0] ** 2)


class Huber(Loss):
    """Quadratic for the smallest `inlier_fraction` of the residuals, and linear for the others.

    The hessian is that of the parabola that touches the loss from above, so no step overshoots.
    The border between the two parts moves from round to round, which makes the losses of two
    rounds incomparable. So the loss that it reports is the absolute error.
    """

    def __init__(self, inlier_fraction: float) -> None:
        self.inlier_fraction = inlier_fraction

    def baseline(self, y: Array, w: Float64) -> Float64:
        return np.array([quantile(y, w, 0.5)])

    def start_round(self, y: Array, raw: Float32, w: Float64, training_indices: Array) -> None:
        subset = training_indices[:: 1 + len(training_indices) // 20_000]
        abs_residuals = np.abs(y[subset] - raw[0, subset])
        border = quantile(abs_residuals, np.abs(w[subset]), self.inlier_fraction)
        self.max_gradient = max(float(border or abs_residuals.mean()), 1e-12)

    def derivatives(self, y: Array, raw: Float32) -> Derivatives:
        abs_residuals = np.abs(y - raw)
        hessian = self.max_gradient / np.maximum(abs_residuals, self.max_gradient)
        return Derivatives((y - raw) * hessian, hessian, abs_residuals[0])


class Pinball(Loss):
    """The quantile loss, whose minimum is the quantile `level`.

    Its gradients only choose the splits. Each leaf then gets that quantile of its residuals.
    """

    def __init__(self, level: float) -> None:
        self.level = level

    def baseline(self, y: Array, w: Float64) -> Float64:
        return np.array([quantile(y, w, self.level)])

    def derivatives(self, y: Array, raw: Float32) -> Derivatives:
        negative_gradient = np.float32(self.level) - (y < raw)
        return Derivatives(
            negative_gradient, np.ones_like(negative_gradient), (negative_gradient * (y - raw))[0]
        )
