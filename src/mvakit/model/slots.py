"""The same model for events that have more slots for their objects.

A network over collections has weights for one object, so the number of slots is free.
"""

import re
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mvakit import limits
from mvakit.arrays import Int32, Int64
from mvakit.errors import Error
from mvakit.model.contents import ModelContents
from mvakit.model.formula import Formula
from mvakit.model.inputs import Inputs
from mvakit.model.objects import Collection
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, Chain, Sum, Switch
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.graph import Graph
from mvakit.predictors.objects import Objects
from mvakit.predictors.transforms import Columns, Indicators

Contents = TypeVar("Contents", bound=ModelContents)


def with_collections(model: Contents, collections: dict[str, Collection]) -> Contents:
    """The model with these collections, which have at least the slots of its own."""
    inputs = model.inputs.with_collections(collections)
    limits.FEATURES.check(inputs.width, "The padded event")
    extra = inserted_columns(model.inputs, inputs)
    hashed = _new_places(extra)[list(model.fold_rule.columns)]
    # For the ranges, each new slot is like the last of the old ones.
    like = np.arange(len(extra)).repeat(extra + 1)
    for name, collection in collections.items():
        old, new = model.inputs.spans[name], inputs.spans[name]
        further = like[new][old.stop - old.start :]
        further[:] = np.resize(np.arange(old.stop - collection.shape[1], old.stop), len(further))
    return replace(
        model,
        inputs=inputs,
        predictors=tuple(with_more_slots(part, extra) for part in model.predictors),
        fold_rule=replace(model.fold_rule, columns=tuple(hashed.tolist())),
        ranges=None if model.ranges is None else model.ranges[:, like],
        saw_missing=None if model.saw_missing is None else model.saw_missing[like],
    )


def inserted_columns(old: Inputs, new: Inputs) -> Int64:
    """How many columns `new` has after each of those of `old`, for its further slots."""
    extra = np.zeros(old.width, np.int64)
    for name, span in old.spans.items():
        extra[span.stop - 1] = (
            new.spans[name].stop - new.spans[name].start - (span.stop - span.start)
        )
    return extra


def _new_places(extra: Int64) -> Int64:
    return np.arange(len(extra)) + np.cumsum(extra) - extra


def with_more_slots(part: Predictor, extra: Int64) -> Predictor:
    """The predictor that takes `extra[j]` further inputs after its input j."""
    return _widened(part, extra)[0]


def _widened(part: Predictor, extra: Int64) -> tuple[Predictor, Int64]:
    """The new predictor, and how many outputs it inserts after each of the old ones."""
    unchanged = np.zeros(part.n_outputs, np.int64)
    if not extra.any():
        return part, unchanged
    place = _new_places(extra)
    width = len(extra) + int(extra.sum())

    def with_inserted(columns: Int32) -> Int32:
        runs = (place[j] + np.arange(extra[j] + 1) for j in columns.tolist())
        return np.concatenate([np.empty(0, np.int64), *runs]).astype(np.int32)

    match part:
        case Chain():
            steps = []
            for step in part.steps:
                step, extra = _widened(step, extra)
                steps.append(step)
            return Chain(tuple(steps)), extra
        case Beside():
            members, inserted = zip(*(_widened(m, extra) for m in part.members), strict=True)
            return Beside(members), np.concatenate(inserted)
        case Sum():
            return replace(
                part, terms=tuple(with_more_slots(t, extra) for t in part.terms)
            ), unchanged
        case Switch():
            branches = tuple(with_more_slots(branch, extra) for branch in part.branches)
            return Switch(with_more_slots(part.selector, extra), branches), unchanged
        case Decorrelate():
            return replace(part, inner=with_more_slots(part.inner, extra[:-1])), unchanged
        case Columns():
            return Columns(width, with_inserted(part.columns)), extra[part.columns]
        case Indicators():
            kept, coded = with_inserted(part.kept), with_inserted(part.columns)
            return Indicators(width, kept, coded, part.values), np.pad(
                extra[part.kept], (0, len(part.columns))
            )
        case Objects():
            wider = replace(part, n_slots=width // part.each.n_inputs)
            return wider, np.pad([wider.n_outputs - part.n_outputs], (part.n_outputs - 1, 0))
        case Graph():
            return part.with_more_inputs(extra), unchanged
        case Formula():
            text = re.sub(r"\bx(\d+)", lambda name: f"x{place[int(name[1])]}", part.expression)
            return Formula(width, text), unchanged
    raise Error(f"The model's {part.kind} part cannot take more objects than it has slots for.")
