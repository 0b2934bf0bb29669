"""The options that logistic and linear regression share: a penalty and a solver."""

from dataclasses import fields
from numbers import Real
from typing import Any, ClassVar

from mvakit.methods.constraints import (
    NOT_NEGATIVE,
    POSITIVE_INTEGER,
    Constraints,
    Interval,
    SearchSpace,
    StrOptions,
)
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.base import FIXED_POINT
from mvakit.methods.linear.base import FixedPointLinearModel
from mvakit.methods.linear.objective import Objective
from mvakit.methods.linear.optimiser import SOLVERS, Optimiser

AUTO = StrOptions({"auto"})


class PenalisedLinearModel(FixedPointLinearModel):
    """A linear model that minimises a mean loss plus a ridge or lasso penalty."""

    _parameter_constraints: ClassVar[Constraints] = {
        **FIXED_POINT,
        "alpha": [NOT_NEGATIVE],
        "penalty": [StrOptions({"l1", "l2"}), None],
        "solver": [StrOptions(set(SOLVERS))],
        "max_iter": [POSITIVE_INTEGER],
        "tol": [NOT_NEGATIVE],
        "learning_rate": [AUTO, Interval(Real, 0, None, closed="neither")],
        "momentum": [Interval(Real, 0, 1, closed="left")],
        "decay": [AUTO, NOT_NEGATIVE],
        "batch_size": [POSITIVE_INTEGER],
        "random_state": ["random_state"],
    }
    _transform = ("standardise", "fill")  # so that a penalty treats all features alike
    _search_space: ClassVar[SearchSpace] = {
        "alpha": {"low": 1e-7, "high": 0.1, "log": True},
        "penalty": ["l2", "l1"],
    }

    def __init__(
        self,
        *,
        alpha: float = 0.0,
        penalty: str | None = "l2",
        solver: str = "newton",
        max_iter: int = 200,
        tol: float = 1e-8,
        learning_rate: float | str = "auto",
        momentum: float = 0.9,
        decay: float | str = "auto",
        batch_size: int = 64,
        fixed_point: Any = False,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.penalty = penalty
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.decay = decay
        self.batch_size = batch_size
        self.fixed_point = fixed_point
        self.random_state = random_state

    def _optimiser(self) -> Optimiser:
        return Optimiser(**{field.name: getattr(self, field.name) for field in fields(Optimiser)})

    def _objective(self, data: TrainingSet, loss: int) -> Objective:
        ridge = float(self.alpha) if self.penalty == "l2" else 0.0
        lasso = float(self.alpha) if self.penalty == "l1" else 0.0
        return Objective.from_events(data.x, data.y, data.w, loss, data.n_classes, ridge, lasso)
