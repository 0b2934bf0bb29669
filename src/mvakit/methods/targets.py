"""Several targets, for a regressor that can only learn one."""

from dataclasses import replace
from typing import Any, ClassVar

from sklearn.base import clone

from mvakit.errors import Error
from mvakit.methods.base import Regressor
from mvakit.methods.data import TrainingSet
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside


class OneForEachTarget(Regressor):
    _takes_missing: ClassVar[bool] = True  # each copy fills them if it must

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _train(self, data: TrainingSet) -> Predictor:
        if getattr(self.estimator, "_budget", None):
            raise Error("With several targets, only mlp and cnn have fixed_point. Use one of them.")
        copies = [
            clone(self.estimator)._fit_in_analysis(replace(data, y=y.copy())) for y in data.y.T
        ]
        if all(copy._before_validation is not None for copy in copies):
            self._before_validation = Beside(tuple(copy._before_validation for copy in copies))
        return Beside(tuple(copy._predictor for copy in copies))
