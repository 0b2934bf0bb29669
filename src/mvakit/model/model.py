"""The model that users load, score with and save."""

import os
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from mvakit import limits, threads
from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error
from mvakit.expressions import Table, is_table, parse
from mvakit.folds import FoldRule, feature_hash, fold_of
from mvakit.model.inputs import Inputs
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import route

ScoreKind = Literal["probability", "rank", "value", "label", "foreign"]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model. It never changes, so threads can share it.

    Public are `score`, `save`, `features`, `classes`, `score_kind` and `provenance`. Models come
    from `mvakit.load` or an estimator's `to_model`, not from this constructor.
    """

    inputs: Inputs
    predictors: tuple[Predictor, ...]  # number k never saw fold k
    score_kind: ScoreKind
    labels: tuple[str, ...] = ()  # for one score from two classes: background, then signal
    fold_rule: FoldRule = field(default_factory=FoldRule)
    ranges: Float32 | None = None  # lowest and highest training value of each input, by row
    probes: Float32 | None = None  # some typical inputs, on which exports are checked
    provenance: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        width = self.inputs.width
        limits.FEATURES.check(width, "The model")
        limits.FOLDS.check(len(self.predictors), "The model")
        shapes = {(predictor.n_inputs, predictor.n_outputs) for predictor in self.predictors}
        if len(shapes) != 1 or shapes.pop()[0] != width:
            raise Error(f"The model's predictors do not fit its {width} inputs.")
        limits.CLASSES.check(self.n_outputs, "The model")
        stored = [array for array in (self.ranges, self.probes) if array is not None]
        if (
            any(array.shape[1:] != (width,) for array in stored)
            or (self.ranges is not None and len(self.ranges) != 2)
            or not all(0 <= column < width for column in self.fold_rule.columns)
            or not 0 <= self.fold_rule.seed < 2**64
            or (self.n_outputs > 1 and len(self.labels) not in (0, self.n_outputs))
        ):
            raise Error("The model's description does not fit its predictors.")

    @property
    def features(self) -> list[str]:
        """The expressions that it takes: trained features, then any others that scoring needs."""
        return list(self.inputs.features)

    @property
    def classes(self) -> list[str]:
        """The classes in the order of the scores. Of two, the second is the signal."""
        return list(self.labels)

    @property
    def n_outputs(self) -> int:
        return self.predictors[0].n_outputs

    def score(self, events: Any, *, event_id: Any = None, n_jobs: int | None = None) -> Float64:
        """One score an event, or events by `classes` where there are more than two.

        `events` is a table (a DataFrame, a dict of arrays or an awkward record array), on which
        the features are evaluated, or an array of events by `features`. Each event goes to the
        fold model that never saw it. `event_id` gives the ids where a model trained with them
        cannot find them in a table; `event_id=False` spreads events by a hash of their features.
        """
        with threads.limit(n_jobs):
            table = Table.of(events) if is_table(events) else None
            x = self.inputs.accept(events) if table is None else self.inputs.evaluate(table)
            scores = self.score_matrix(x, self.event_ids(x, table, event_id))
        return scores[:, 0] if self.n_outputs == 1 else scores

    def score_matrix(self, x: Float32, ids: Array | None) -> Float64:
        """Events by outputs, from the results of `inputs` and `event_ids`."""
        if ids is None:
            return np.asarray(self.predictors[0].score(x), np.float64)
        return route(self.predictors, fold_of(ids, len(self.predictors)), x)

    def event_ids(self, x: Float32, table: Table | None, given: Any = None) -> Array | None:
        """The ids that pick each event's fold model, or None where there is only one."""
        rule = self.fold_rule
        if len(self.predictors) == 1:
            return None
        if given is False or rule.source == "hash":
            return feature_hash(x, rule.columns, rule.seed)
        if given is not None:
            ids = np.asarray(given)
            if ids.dtype.kind not in "iu" or ids.shape != (len(x),):
                raise Error(f"event_id must hold one integer for each of the {len(x)} events.")
            return ids
        if rule.source == "entry":
            return np.arange(len(x)) if table is None else table.entries
        expression = parse(rule.expression)
        if table is None or not all(name in table for name in expression.columns):
            raise Error(
                f"The model picks each event's fold by the id {rule.expression!r}, which these "
                "events lack. Supply it (event_id= in Python) or, if none of them was trained on, "
                "pass --no-event-id (event_id=False)."
            )
        return expression.integers(table)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a `.mva` file. An existing one is replaced only with `force`."""
        from mvakit.model.file import write_model

        if os.fspath(path).lower().endswith((".hpp", ".onnx", ".xml")):
            raise Error(f"save writes a .mva file. For {path}, call mvakit.export(model, path).")
        write_model(self, path, force)

    def __repr__(self) -> str:
        sizes = f"{len(self.inputs.features)} features, {len(self.predictors)} fold model(s)"
        return f"<mvakit.Model: {self.score_kind} from {sizes}>"
