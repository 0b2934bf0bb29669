"""What the linear methods minimise, a mean loss plus a penalty, and its derivatives."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.methods import moments
from mvakit.runtime.jit import inline, kernel

# The losses, as integers so that kernels can take them.
SQUARED, HUBER, CROSS_ENTROPY, HINGE, ZERO_ONE = range(5)


class ObjectiveValue(NamedTuple):
    """The objective and its derivatives at one `beta`."""

    value: float
    gradient: Float64  # without the lasso term
    curvatures: Float64  # (n_events, n_outputs), for `Objective.hessian`


@dataclass(frozen=True)
class Objective:
    """The weighted mean loss plus a penalty, as a function of the coefficients `beta`.

    `beta` has the shape (n_outputs, n_features + 1). It multiplies the standardised features, (x
    − centre)·inverse_std, and its last column is the intercept. The penalties act on the
    coefficients of the original features, and not on the intercept.
    """

    x: Float32
    y: Float64  # the regression target, or the class index
    w: Float64  # scaled to a mean of 1
    centre: Float64
    inverse_std: Float64
    loss: int
    n_outputs: int = 1
    ridge: float = 0.0
    lasso: float = 0.0
    width: float = 0.0  # half-width of the quadratic part of the Huber and hinge losses

    @classmethod
    def from_events(
        cls,
        x: Float32,
        y: Array,
        w: Float64,
        loss: int,
        n_classes: int = 0,
        ridge: float = 0.0,
        lasso: float = 0.0,
    ) -> "Objective":
        abs_weights = np.abs(w)
        standardisation = moments.mean(x, abs_weights), 1 / moments.spread(x, abs_weights)
        n_outputs = n_classes if n_classes > 2 else 1
        x = np.require(x, np.float32, ["C", "W"])  # one type, so that kernels compile once
        return cls(
            x, y.astype(float), w / w.mean(), *standardisation, loss, n_outputs, ridge, lasso
        )

    @property
    def kernel_arguments(self) -> tuple[Array, ...]:
        """The first five arguments of `loss_and_gradient`."""
        return self.x, self.y, self.w, self.centre, self.inverse_std

    @property
    def penalties(self) -> tuple[Float64, Float64]:
        """The factors of β² and of |β| for each entry in a row of `beta`."""
        return np.append(self.ridge * self.inverse_std**2, 0), np.append(
            self.lasso * self.inverse_std, 0
        )

    def initial_beta(self) -> Float64:
        beta = np.zeros((self.n_outputs, self.x.shape[1] + 1))
        if self.loss in (SQUARED, HUBER):
            beta[:, -1] = np.average(self.y, weights=self.w)
        return beta

    def unstandardised(self, beta: Float64) -> tuple[Float64, Float64]:
        """`beta` as the weights and bias of a `Linear` predictor on the original features."""
        weights = (beta[:, :-1] * self.inverse_std).T
        return weights, beta[:, -1] - self.centre @ weights

    def evaluate(self, beta: Float64) -> ObjectiveValue:
        n = len(self.x)
        curvatures = np.empty((n, self.n_outputs))

        def of_block(block: slice) -> Float64:
            rows, gradient = np.arange(*block.indices(n)), np.empty_like(beta)
            arguments = rows, self.loss, self.width, beta, gradient, curvatures[block]
            loss = loss_and_gradient(*self.kernel_arguments, *arguments)
            return np.append(loss, gradient) * (len(rows) / n)

        total = moments.summed_over_blocks(of_block, *self.x.shape)
        loss, gradient = total[0], total[1:].reshape(beta.shape)
        ridge, lasso = self.penalties
        penalty = np.sum(ridge * beta**2 + lasso * np.abs(beta))
        return ObjectiveValue(float(loss + penalty), gradient + 2 * ridge * beta, curvatures)

    def hessian(self, curvatures: Float64) -> Float64:
        """The second derivatives with respect to the flattened `beta`."""
        n_columns, outputs = self.x.shape[1] + 1, range(self.n_outputs)
        moments.MATRIX_SIDE.check(
            n_columns * len(outputs), "Newton's method, unlike minibatch descent,"
        )
        matrix = np.empty((len(outputs), n_columns, len(outputs), n_columns))
        for k in outputs:
            for m in outputs[k:]:
                if len(outputs) > 1:  # softmax, for which `curvatures` holds the probabilities
                    curvature = curvatures[:, k] * ((k == m) - curvatures[:, m])
                else:
                    curvature = curvatures[:, 0]
                matrix[k, :, m] = matrix[m, :, k] = self._weighted_gram(curvature * self.w)
        ridge = np.tile(2 * self.penalties[0], len(outputs))
        return matrix.reshape(len(ridge), -1) + np.diag(ridge)

    def standardised(self, rows: Array) -> Float64:
        """The standardised features of these events, then a column of ones for the intercept."""
        z = np.ones((len(rows), self.x.shape[1] + 1))
        np.subtract(self.x[rows], self.centre, out=z[:, :-1])
        z[:, :-1] *= self.inverse_std
        return z

    def _weighted_gram(self, w: Float64) -> Float64:
        scale = np.append(self.inverse_std, 1)
        return moments.scatter(self.x, w, self.centre) * np.outer(scale, scale) / len(w)


@inline
def _pointwise_loss(
    loss_kind: int, output: float, target: float, width: float
) -> tuple[float, float, float]:
    """The loss of one output for one event, with its first and second derivatives."""
    if loss_kind in (SQUARED, HUBER):
        residual = output - target
        if loss_kind == SQUARED or abs(residual) <= width:
            return residual * residual, 2 * residual, 2.0
        # A little curvature in the linear part keeps Newton's step finite.
        return (
            width * (2 * abs(residual) - width),
            2 * width * np.sign(residual),
            0.1 * width / abs(residual),
        )
    sign = 2 * target - 1
    margin = sign * output
    if loss_kind == CROSS_ENTROPY:
        exp_margin = np.exp(-abs(margin))
        p_wrong = (exp_margin if margin > 0 else 1.0) / (1 + exp_margin)
        return (
            np.log1p(exp_margin) + max(-margin, 0.0),
            -sign * p_wrong,
            exp_margin / (1 + exp_margin) ** 2,
        )
    if loss_kind == ZERO_ONE:  # the perceptron's update takes the place of the derivative
        return (1.0, -sign, 0.0) if margin <= 0 else (0.0, 0.0, 0.0)
    shortfall = 1 - margin  # what remains is the hinge loss, with a rounded corner
    if abs(shortfall) < width:
        return (
            (shortfall + width) ** 2 / (4 * width),
            -sign * (shortfall + width) / (2 * width),
            0.5 / width,
        )
    return (shortfall, -sign, 0.0) if shortfall > 0 else (0.0, 0.0, 0.0)


@inline
def _softmax_loss(outputs: Float64, label: int, probabilities: Float64) -> float:
    """The cross entropy of one event.

    Overwrites `outputs` with the loss's derivatives, and fills `probabilities`. Both have the
    shape (n_classes,).
    """
    largest, total = -np.inf, 0.0
    for k in range(len(outputs)):
        largest = max(largest, outputs[k])
    for k in range(len(outputs)):
        probabilities[k] = np.exp(outputs[k] - largest)
        total += probabilities[k]
    loss = np.log(total) + (largest - outputs[label])
    for k in range(len(outputs)):
        probabilities[k] /= total
        outputs[k] = probabilities[k] - (k == label)
    return loss


@kernel
def loss_and_gradient(
    x: Float32,
    y: Float64,
    w: Float64,
    centre: Float64,
    inverse_std: Float64,
    rows: Int64,
    loss_kind: int,
    width: float,
    beta: Float64,
    gradient: Float64,
    curvatures: Float64,
) -> float:
    """The weighted mean loss of the events in `rows`. Fills `gradient` and `curvatures`.

    x : (n_events, n_features)
    y, w : (n_events,)
    centre, inverse_std : (n_features,)
    beta, gradient : (n_outputs, n_features + 1)
    curvatures : (len(rows), n_outputs), second derivatives, or for softmax the probabilities
    """
    z, outputs = np.ones(beta.shape[1]), np.empty(len(beta))
    gradient.fill(0.0)
    total = 0.0
    for i, row in enumerate(rows):
        for j in range(x.shape[1]):
            z[j] = (x[row, j] - centre[j]) * inverse_std[j]
        for k in range(len(outputs)):
            output = 0.0
            for j in range(len(z)):
                output += beta[k, j] * z[j]
            outputs[k] = output
        weight = w[row] / len(rows)
        if loss_kind == CROSS_ENTROPY and len(outputs) > 1:
            total += weight * _softmax_loss(outputs, int(y[row]), curvatures[i])
        else:
            for k in range(len(outputs)):
                target = y[row] if len(outputs) == 1 else 1.0 * (y[row] == k)
                loss, outputs[k], curvatures[i, k] = _pointwise_loss(
                    loss_kind, outputs[k], target, width
                )
                total += weight * loss
        for k in range(len(outputs)):
            derivative = weight * outputs[k]
            if derivative != 0:
                for j in range(len(z)):
                    gradient[k, j] += derivative * z[j]
    return total
