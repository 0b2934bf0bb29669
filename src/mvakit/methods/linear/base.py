"""The base class of the methods whose output is linear in the features."""

from typing import Any

import numpy as np

from mvakit.arrays import Float64
from mvakit.interop.firmware.cost import Cost
from mvakit.methods import moments
from mvakit.methods.base import Estimator
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.base import FixedPointMethod
from mvakit.methods.fixed_point.budget import Budget, Design
from mvakit.methods.fixed_point.networks import network_designs, smallest_cost
from mvakit.predictors.linear import Linear
from mvakit.records.details import Details


class LinearModel(Estimator):
    """Sets `coef_` and `intercept_`, shaped as in scikit-learn, and passes them to the report."""

    coef_: Float64
    intercept_: Any

    def _learn(self, data: TrainingSet) -> None:
        self._fit_details: Details = {}
        super()._learn(data)

    def _record_history(self, history: list[float], solver: str) -> None:
        self.loss_curve_, self.n_iter_ = history, len(history)
        unit = "Newton steps" if solver == "newton" else "epochs"
        self._fit_details["loss"] = {"unit": unit, "training": history}

    def _linear_predictor(self, data: TrainingSet, weights: Float64, bias: Float64) -> Linear:
        """Record `weights` (n_features, n_outputs) and `bias` (n_outputs,) as the result."""
        predictor = Linear(weights, bias)
        if data.classes:
            self.coef_, self.intercept_ = weights.T, bias
        else:
            self.coef_, self.intercept_ = weights[:, 0], bias[0]
        per_sigma = weights * moments.spread(data.x, data.w)[:, None]
        importances = np.linalg.norm(per_sigma, axis=1)
        self._fit_details["importance"] = {
            "measure": "|coefficient| × σ",
            "values": importances.tolist(),
        }
        self._fit_details["coefficients"] = {
            "features": data.column_names,
            "outputs": list(data.classes[-len(bias) :]),
            "values": weights.T.tolist(),
            "per_sigma": per_sigma.T.tolist(),
            "intercepts": bias.tolist(),
        }
        return predictor

    def _details(self, held_out: TrainingSet) -> Details:
        return self._fit_details


class FixedPointLinearModel(FixedPointMethod, LinearModel):
    """A linear model with the option `fixed_point`. `coef_` stays that in floating point."""

    def _smallest_cost(self, data: TrainingSet, clock_mhz: float) -> Cost:
        return smallest_cost(data, [], clock_mhz)

    def _designs(self, data: TrainingSet, budget: Budget) -> list[Design]:
        return network_designs(self._float_predictor, data, budget, self._rng())

    def _details(self, held_out: TrainingSet) -> Details:
        return super()._details(held_out) | self._fixed_point_details(held_out)
