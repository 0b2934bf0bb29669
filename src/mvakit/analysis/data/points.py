"""Mass points: one model that takes parameters, such as the signal's mass, as features."""

from dataclasses import dataclass, replace

import numpy as np

from mvakit import limits
from mvakit.analysis.config.values import evaluated
from mvakit.analysis.data.columns import POINT, TRAIN_WEIGHT, X_AT_POINTS
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.sources import OpenSample
from mvakit.arrays import Bool, Int64
from mvakit.errors import Error, listing, located
from mvakit.folds import uniform
from mvakit.model.inputs import Inputs

_DRAW_SEED = 1 << 34  # differs from every seed that splits events


@dataclass(frozen=True)
class Points:
    parameters: tuple[str, ...]
    values: tuple[tuple[float, ...], ...]  # for each point, rising, the value of each parameter
    of_sample: dict[str, int]  # the point of each signal sample
    features: tuple[str, ...]  # those that depend on a parameter

    @property
    def names(self) -> list[str]:
        """Such as mX_450. A decimal point becomes p, and a minus sign m."""
        spelling = str.maketrans({".": "p", "-": "m", "+": ""})
        return [
            "_".join(
                f"{name}_{format(value, '.10g').translate(spelling)}"
                for name, value in zip(self.parameters, values, strict=True)
            )
            for values in self.values
        ]

    def own_point(self, events: Dataset) -> Int64:
        """The point of each signal event, and −1 for the others."""
        return np.array([self.of_sample.get(name, -1) for name in events.samples])[events.sample]

    def rows_at(self, events: Dataset, point: int) -> Bool:
        """The signal of this point, and everything that is no signal."""
        return np.isin(self.own_point(events), [point, -1])

    def placed(self, events: Dataset, point: int | Int64) -> Dataset:
        """The events with the parameters of one point, or each with those of its own."""
        x = events.x.copy()
        chosen = events.columns[X_AT_POINTS][np.arange(len(events)), point]
        x[:, events.inputs.columns_of(self.features)] = chosen
        return replace(events, x=x).with_column(POINT, np.full(len(events), point))

    def drawn(self, events: Dataset, seed: int) -> Dataset:
        """Signal at its own point, and each other event at one that its id draws."""
        draw = (uniform(events.event_id, seed + _DRAW_SEED) * len(self.values)).astype(np.int64)
        own = self.own_point(events)
        return self.placed(events, np.where(own < 0, draw, own))

    def with_equal_training_weights(self, events: Dataset) -> Dataset:
        own, weight = self.own_point(events), events.training_weight.copy()
        if len(events.classes) != 2 or ((own >= 0) != (events.y == 1)).any():
            raise Error(
                "parameters needs one signal class and a background. Every signal sample must "
                f"define {listing(self.parameters)}, and no background sample may."
            )
        totals = np.bincount(own[own >= 0], weight[own >= 0], len(self.values))
        if not (totals > 0).all():
            raise Error(f"The signal's weights at {self.names[totals.argmin()]} sum to 0 or less.")
        weight[own >= 0] /= totals[own[own >= 0]]
        return events.with_column(TRAIN_WEIGHT, weight)


def find_points(
    parameters: tuple[str, ...], samples: list[OpenSample], inputs: Inputs
) -> Points | None:
    if not parameters:
        return None
    with located("parameters"):
        if defined := [name for name, _ in inputs.definitions if name in parameters]:
            raise Error(f"Define {defined[0]!r} in each signal sample, and not at the top level.")
        found = {s.name: point for s in samples if (point := _values_of(s, parameters))}
        if not found:
            raise Error(
                f"No sample defines {listing(parameters)}. Give each signal sample its values, as "
                f"in define: {{{parameters[0]}: 450}}."
            )
        dependent: set[str] = set()
        for sample in (sample for sample in samples if sample.name not in found):
            read = sample.expressions.with_inputs(inputs)
            for text in [*read.selections, *read.bookkeeping, *read.columns.values()]:
                if set(read.inputs.columns_for([text])) & set(parameters):
                    raise Error(
                        f"Only features may depend on a parameter, but {text!r} does in the "
                        f"sample {sample.name!r}."
                    )
            for name in inputs.features:
                if set(read.inputs.columns_for(inputs.texts_of([name]))) & set(parameters):
                    dependent.add(name)
        if not dependent:
            raise Error("Every sample defines them, which leaves no background.")
    values = tuple(sorted(set(found.values())))
    limits.POINTS.check(len(values), "parameters")
    of_sample = {name: values.index(own) for name, own in found.items()}
    return Points(
        parameters, values, of_sample, tuple(n for n in inputs.features if n in dependent)
    )


def _values_of(sample: OpenSample, parameters: tuple[str, ...]) -> tuple[float, ...]:
    define = sample.keys.define
    values = tuple(evaluated(define[name].expr) for name in parameters if name in define)
    if values and (len(values) < len(parameters) or not all(type(v) is float for v in values)):
        raise Error(f"The sample {sample.name!r} must define each of them as a number.")
    return values
