"""The risk of a linear form, which is its mean loss plus a penalty, and its derivatives."""

from dataclasses import dataclass

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.jit import inline, kernel
from mvakit.methods import moments

SQUARED, HUBER, CROSS_ENTROPY, HINGE, MISTAKES = range(5)


@dataclass(frozen=True)
class Risk:
    """A function of `beta`: outputs by standardised features, with the intercept last.

    The penalties are on the coefficients of the features as given, and spare the intercept.
    """

    x: Float32
    y: Float64  # the target; for one output of a classifier 0 or 1, and for more the class
    w: Float64  # of mean 1
    centre: Float64
    factor: Float64
    loss: int
    n_outputs: int = 1
    ridge: float = 0.0
    lasso: float = 0.0
    width: float = 0.0  # of the quadratic part of the Huber and hinge losses

    @classmethod
    def of(
        cls,
        x: Float32,
        y: Array,
        w: Float64,
        loss: int,
        n_classes: int = 0,
        ridge: float = 0.0,
        lasso: float = 0.0,
    ) -> "Risk":
        size = np.abs(w)
        scale = moments.mean(x, size), 1 / moments.spread(x, size)
        n_outputs = n_classes if n_classes > 2 else 1
        x = np.require(x, np.float32, ["C", "W"])  # one type, so that kernels compile once
        return cls(x, y.astype(float), w / w.mean(), *scale, loss, n_outputs, ridge, lasso)

    @property
    def events(self) -> tuple[Array, ...]:
        return self.x, self.y, self.w, self.centre, self.factor

    @property
    def penalties(self) -> tuple[Float64, Float64]:
        """The factors of β² and of |β| for each entry in a row of `beta`."""
        return np.append(self.ridge * self.factor**2, 0), np.append(self.lasso * self.factor, 0)

    def start(self) -> Float64:
        beta = np.zeros((self.n_outputs, self.x.shape[1] + 1))
        if self.loss in (SQUARED, HUBER):
            beta[:, -1] = np.average(self.y, weights=self.w)
        return beta

    def as_given(self, beta: Float64) -> tuple[Float64, Float64]:
        """The weights and bias of a `Linear` on the features as given."""
        weights = (beta[:, :-1] * self.factor).T
        return weights, beta[:, -1] - self.centre @ weights

    def at(self, beta: Float64) -> tuple[float, Float64, Float64]:
        """The risk, its gradient without the lasso, and what `hessian` needs of each event."""
        n = len(self.x)
        gradient, bends = np.empty_like(beta), np.empty((n, self.n_outputs))
        loss = sweep(*self.events, np.arange(n), self.loss, self.width, beta, gradient, bends)
        ridge, lasso = self.penalties
        penalty = np.sum(ridge * beta**2 + lasso * np.abs(beta))
        return float(loss + penalty), gradient + 2 * ridge * beta, bends

    def hessian(self, bends: Float64) -> Float64:
        side, outputs = self.x.shape[1] + 1, range(self.n_outputs)
        moments.MATRIX_SIDE.check(side * len(outputs), "Newton's method, unlike minibatch descent,")
        matrix = np.empty((len(outputs), side, len(outputs), side))
        for k in outputs:
            for m in outputs[k:]:
                bend = bends[:, k] * ((k == m) - bends[:, m]) if len(outputs) > 1 else bends[:, 0]
                matrix[k, :, m] = matrix[m, :, k] = self._gram(bend * self.w)
        ridge = np.tile(2 * self.penalties[0], len(outputs))
        return matrix.reshape(len(ridge), -1) + np.diag(ridge)

    def standardised(self, rows: Array) -> Float64:
        """These events as `beta` takes them."""
        z = np.ones((len(rows), self.x.shape[1] + 1))
        np.subtract(self.x[rows], self.centre, out=z[:, :-1])
        z[:, :-1] *= self.factor
        return z

    def _gram(self, w: Float64) -> Float64:
        rows, side = np.flatnonzero(w), self.x.shape[1] + 1
        total = np.zeros((side, side))
        for block in moments.blocks(len(rows), side):
            total += moments.gram(self.standardised(rows[block]), w[rows[block]])
        return total / len(w)


@inline
def _loss(kind: int, f: float, target: float, width: float) -> tuple[float, float, float]:
    """The loss of one output, its slope and its curvature."""
    if kind in (SQUARED, HUBER):
        r = f - target
        if kind == SQUARED or abs(r) <= width:
            return r * r, 2 * r, 2.0
        # A little curvature in the linear part keeps Newton's step finite.
        return width * (2 * abs(r) - width), 2 * width * np.sign(r), 0.1 * width / abs(r)
    sign = 2 * target - 1
    margin = sign * f
    if kind == CROSS_ENTROPY:
        small = np.exp(-abs(margin))
        wrong = (small if margin > 0 else 1.0) / (1 + small)
        return np.log1p(small) + max(-margin, 0.0), -sign * wrong, small / (1 + small) ** 2
    if kind == MISTAKES:  # counts them, and gives the perceptron's update as the slope
        return (1.0, -sign, 0.0) if margin <= 0 else (0.0, 0.0, 0.0)
    short = 1 - margin
    if abs(short) < width:
        return (
            (short + width) ** 2 / (4 * width),
            -sign * (short + width) / (2 * width),
            0.5 / width,
        )
    return (short, -sign, 0.0) if short > 0 else (0.0, 0.0, 0.0)


@inline
def _softmax_loss(f: Float64, label: int, shares: Float64) -> float:
    """The cross entropy. Leaves the slopes in `f` and the probabilities in `shares`."""
    top, total = -np.inf, 0.0
    for k in range(len(f)):
        top = max(top, f[k])
    for k in range(len(f)):
        shares[k] = np.exp(f[k] - top)
        total += shares[k]
    loss = np.log(total) + (top - f[label])
    for k in range(len(f)):
        shares[k] /= total
        f[k] = shares[k] - (k == label)
    return loss


@kernel
def sweep(
    x: Float32,
    y: Float64,
    w: Float64,
    centre: Float64,
    factor: Float64,
    rows: Int64,
    kind: int,
    width: float,
    beta: Float64,
    gradient: Float64,
    bends: Float64,
) -> float:
    """The mean loss over `rows`. Fills in its gradient, and the curvatures of those events."""
    z, f = np.ones(beta.shape[1]), np.empty(len(beta))
    gradient.fill(0.0)
    total = 0.0
    for at, row in enumerate(rows):
        for j in range(x.shape[1]):
            z[j] = (x[row, j] - centre[j]) * factor[j]
        for k in range(len(f)):
            output = 0.0
            for j in range(len(z)):
                output += beta[k, j] * z[j]
            f[k] = output
        share = w[row] / len(rows)
        if kind == CROSS_ENTROPY and len(f) > 1:
            total += share * _softmax_loss(f, int(y[row]), bends[at])
        else:
            for k in range(len(f)):
                target = y[row] if len(f) == 1 else 1.0 * (y[row] == k)
                loss, f[k], bends[at, k] = _loss(kind, f[k], target, width)
                total += share * loss
        for k in range(len(f)):
            slope = share * f[k]
            if slope != 0:
                for j in range(len(z)):
                    gradient[k, j] += slope * z[j]
    return total
