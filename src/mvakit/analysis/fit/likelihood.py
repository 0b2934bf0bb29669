"""Maximum-likelihood fits of a pyhf model.

pyhf's own optimiser differentiates numerically, one parameter at a time, and takes about a minute
for a limit with its impacts. Here pyhf evaluates all shifted parameters in one batch, and the
likelihood is written as a sum of squares, for which a few Gauss-Newton steps suffice.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from mvakit.analysis.fit.workspace import Workspace
from mvakit.arrays import Float64
from mvakit.extras import require

_STEP = 1e-6  # in standard deviations of a systematic


class FitFailed(Exception):
    """No minimum or no limit was found."""


class Data(NamedTuple):
    counts: Float64  # in each bin
    centres: Float64  # where each parameter's constraint is centred


class Minimum(NamedTuple):
    parameters: Float64
    deviance: float  # −2 ln L, from that of a model that matches the data exactly


@contextmanager
def numpy_pyhf() -> Iterator[ModuleType]:
    """pyhf with double-precision NumPy. Its back end is global, so the user's is put back."""
    pyhf = require("pyhf", "The fit")
    previous = pyhf.get_backend()
    pyhf.set_backend("numpy", precision="64b")
    try:
        yield pyhf
    finally:
        pyhf.set_backend(*previous)


class Likelihood:
    """Of a workspace that has μ, systematics, and one `staterror` factor for each bin."""

    def __init__(self, pyhf: ModuleType, spec: Workspace) -> None:
        workspace = pyhf.Workspace(spec, validate=False)
        names = [name for name, kind in workspace.modifiers if kind in ("histosys", "normsys")]
        self._model = workspace.model(batch_size=len(names) + 3, validate=False)
        config = self._model.config
        self.mu: int = config.poi_index
        self.systematics: dict[str, int] = {name: config.par_slice(name).start for name in names}
        self.nominal = np.array(config.suggested_init(), float)
        self.observed = Data(np.array(workspace.data(self._model, False), float), self.nominal)

        index = np.arange(config.npars)
        self._scalars = np.array([self.mu, *self.systematics.values()])
        self._bin_factors = np.concatenate(
            [index[config.par_slice(f"staterror_{channel}")] for channel in config.channels]
        )
        self._precision = np.zeros(config.npars)  # one over the width of each constraint
        for name in config.auxdata_order:
            self._precision[config.par_slice(name)] = 1 / np.array(config.param_set(name).width())
        self._bounds = np.array(config.suggested_bounds(), float).T
        self._bounds[:, self.mu] = -np.inf, np.inf

        # Rates are linear in μ and in the bins' factors. Each factor touches one bin alone, so a
        # single row of the batch shifts them all.
        self._steps = np.array([1.0, *[_STEP] * len(names)])
        self._shifts = np.zeros((len(names) + 3, config.npars))
        self._shifts[np.arange(len(self._scalars)) + 1, self._scalars] = self._steps
        self._shifts[-1, self._bin_factors] = 1.0
        self._last: tuple[bytes, Float64, Float64] | None = None

    def at(self, mu: float, parameters: Float64 | None = None) -> Float64:
        """These parameters, or the nominal ones, with another μ."""
        changed = (self.nominal if parameters is None else parameters).copy()
        changed[self.mu] = mu
        return changed

    def asimov(self, parameters: Float64) -> Data:
        return Data(self._rates(parameters)[0], parameters)

    def covariance(self, parameters: Float64) -> Float64:
        """Of a fit to the Asimov data of these parameters."""
        jacobian = self._jacobian(parameters, self.asimov(parameters))
        norms = np.linalg.norm(jacobian, axis=0)
        scaled = jacobian / norms
        return np.linalg.inv(scaled.T @ scaled) / np.outer(norms, norms)

    def minimise(
        self, data: Data, start: Float64, fixed: Mapping[int, float], lowest_mu: float = -np.inf
    ) -> Minimum:
        """`fixed` maps the index of a parameter to the value at which it is held."""
        start, bounds = start.copy(), self._bounds.copy()
        start[list(fixed)] = list(fixed.values())
        bounds[0, self.mu] = lowest_mu
        free = np.setdiff1d(np.arange(len(start)), list(fixed))
        if not np.isfinite(self._residuals(start, data)).all():
            start[free] = self.nominal[free]  # the start had a negative rate

        def whole(values: Float64) -> Float64:
            parameters = start.copy()
            parameters[free] = values
            return parameters

        try:
            found = least_squares(
                lambda values: self._residuals(whole(values), data),
                start[free],
                lambda values: self._jacobian(whole(values), data)[:, free],
                bounds=tuple(bounds[:, free]),
                x_scale="jac",
                ftol=1e-7,
                xtol=1e-12,
                gtol=1e-6,
                max_nfev=500,
            )
        except ValueError as error:  # such as a negative rate at the start
            raise FitFailed(str(error)) from None
        if not found.success:
            raise FitFailed(found.message)
        return Minimum(whole(found.x), 2 * found.cost)

    def _rates(self, parameters: Float64) -> tuple[Float64, Float64]:
        """The expected count in each bin, and its derivatives by the parameters."""
        if self._last is None or self._last[0] != parameters.tobytes():
            batch = self._model.expected_actualdata(parameters + self._shifts)
            rates, changes = batch[0], batch[1:] - batch[0]
            slopes = np.zeros((len(rates), len(parameters)))
            slopes[:, self._scalars] = changes[:-1].T / self._steps
            slopes[np.arange(len(rates)), self._bin_factors] = changes[-1]
            self._last = parameters.tobytes(), rates, slopes
        return self._last[1:]

    def _residuals(self, parameters: Float64, data: Data) -> Float64:
        poisson = _deviance_residuals(self._rates(parameters)[0], data.counts)[0]
        return np.r_[poisson, (parameters - data.centres) * self._precision]

    def _jacobian(self, parameters: Float64, data: Data) -> Float64:
        rates, slopes = self._rates(parameters)
        by_rate = _deviance_residuals(rates, data.counts)[1]
        return np.vstack([by_rate[:, None] * slopes, np.diag(self._precision)])


def _deviance_residuals(rate: Float64, count: Float64) -> tuple[Float64, Float64]:
    """±√(2(ν − n + n ln(n/ν))), and its derivative by the rate ν. Both are NaN for ν < 0."""
    with np.errstate(all="ignore"):
        excess = rate / count - 1
        half = np.where(count == 0, rate, count * (excess - np.log1p(excess)))
        residual = np.sign(rate - count) * np.sqrt(2 * half)
        slope = (1 - count / rate) / residual
        close = np.abs(excess) < 1e-6  # where the formula cancels
        return (
            np.where(close, excess * np.sqrt(count), residual),
            np.where(close, 1 / np.sqrt(count), slope),
        )
