"""The base class of the estimators that have the option `fixed_point`."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from mvakit.errors import Error
from mvakit.interop.firmware.cost import Cost
from mvakit.methods.base import Estimator
from mvakit.methods.constraints import Constraints
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.budget import Budget, Design
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import with_probabilities
from mvakit.records.details import Details
from mvakit.records.fixed_point import DesignRecord, FixedPointRecord
from mvakit.stats.metrics import metric_for

FIXED_POINT: Constraints = {"fixed_point": ["boolean", Mapping, None]}


class FixedPointMethod(Estimator):
    """It trains in floating point as usual. With `fixed_point`, a model in integers follows."""

    fixed_point: Any = False
    _not_with_fixed_point: ClassVar[dict[str, object]] = {}  # options that must keep these values

    @abstractmethod
    def _smallest_cost(self, data: TrainingSet, clock_mhz: float) -> Cost:
        """A cost that `_designs` can always meet."""

    @abstractmethod
    def _designs(self, data: TrainingSet, budget: Budget) -> list[Design]:
        """Models of several sizes around the budget. `_float_predictor` is trained already."""

    @property
    def _budget(self) -> Budget | None:
        return Budget.of(self.fixed_point)

    def _check_options(self) -> None:
        super()._check_options()
        for option, value in self._not_with_fixed_point.items() if self._budget else ():
            given = getattr(self, option)
            if (given is not None) if value is None else (given != value):
                raise Error(f"fixed_point does not work with this {option}. Remove one of them.")

    def _check_events(self, data: TrainingSet) -> None:
        super()._check_events(data)
        if budget := self._budget:
            budget.check_allows(self._smallest_cost(data, budget.clock_mhz))

    def _learn(self, data: TrainingSet) -> None:
        super()._learn(data)
        self.__dict__.pop("cost_", None)
        if not (budget := self._budget):
            return
        self._float_predictor = self._predictor
        self._tried = self._designs(data, budget)
        self._design = budget.choose(self._tried)
        self._predictor, self.cost_ = self._scoring(self._design), self._design.cost._asdict()
        if self._before_validation is not None:  # no design has learned from their labels
            self._before_validation = self._predictor

    def _scoring(self, design: Design) -> Predictor:
        raw = chain(design.ports, design.core, Linear(np.diag(design.steps), design.offsets))
        return with_probabilities(raw) if self._labels else raw

    def _fixed_point_details(self, held_out: TrainingSet) -> Details:
        """Each design against the floating-point model. Several targets are judged by the first."""
        if not (budget := self._budget):
            return {}
        metric = metric_for(held_out.n_classes)
        y = held_out.y if held_out.y.ndim == 1 else held_out.y[:, 0]
        floating, terms = metric.event_terms(y, self._float_predictor.score(held_out.x), held_out.w)

        def judged(design: Design) -> DesignRecord:
            scores = self._scoring(design).score(held_out.x)
            value, own_terms = metric.event_terms(y, scores, held_out.w)
            return {
                "luts": design.cost.luts,
                "cycles": design.cost.cycles,
                "latency_ns": design.cost.latency_ns,
                "value": value,
                "loss": metric.gain(floating, value),
                "loss_error": float(np.linalg.norm(terms - own_terms)),
            }

        record: FixedPointRecord = {
            "measure": metric.name,
            "floating_point": floating,
            "clock_mhz": budget.clock_mhz,
            "input_bits": int(self._design.ports.bits.sum()),
            "chosen": judged(self._design),
            "curve": [judged(d) for d in sorted(self._tried, key=lambda d: d.cost)],
        }
        if budget.luts < np.inf:
            record["budget_luts"] = budget.luts
        return {"fixed_point": record}
