"""The tables that `mvakit inspect` prints about a model."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mvakit.model.model import Model
from mvakit.model.objects import Collection
from mvakit.model.sampling import Sampler
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import steps_of
from mvakit.predictors.forest import Forest

_SCORE_MEANINGS = {
    "probability": "a probability, from 0 to 1",
    "rank": "a rank, which orders events but is no probability",
    "value": "an estimate of the target",
    "label": "the number of a cluster",
    "draw": "none: it generates events",
    "foreign": "as the tool that trained the model gives it",
}
_MAX_TEXT_LENGTH = 1000


class TitledTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def model_tables(path: str, model: Model) -> Iterator[TitledTable]:
    yield TitledTable(f"{path}: a model", ["", ""], _model_rows(model))
    title = f"{len(model.features):,} features"
    yield TitledTable(title, ["feature", "in training"], _feature_rows(model))
    yield from _further_tables(model)


def _model_rows(model: Model) -> list[tuple[str, str]]:
    two_classes = model.n_outputs == 1 and len(model.classes) == 2
    is_derived = model.inputs.definitions or model.inputs.collections
    facts = {
        "score": _SCORE_MEANINGS[model.score_kind],
        "classes": " against ".join(model.classes[::-1])
        if two_classes
        else ", ".join(model.classes),
        "outputs": _outputs(model),
        "rows": f"one for each {model.inputs.rows}" if model.inputs.rows else "",
        "group": _grouping(model),
        "folds": _folds(model),
        "parts": " > ".join(map(_outline, steps_of(model.predictors[0]))),
        "missing": ", ".join(f"{mark:g}" for mark in model.inputs.missing),
        "reads": _abbreviate(", ".join(model.inputs.columns)) if is_derived else "",
    }
    if model.score_kind == "draw":
        conditions = Sampler.of(model).conditions
        facts |= {"folds": str(len(model.predictors)), "reads": ", ".join(conditions.columns)}
        facts["given"] = ", ".join(conditions.features)
    if past := model.inputs.history:
        facts["score"] = f"{past.target}, {past.horizon} step(s) ahead, from the last {past.length}"
        facts |= {"step": f"{past.step:.6g} in {past.time}", "series": past.series, "folds": ""}
    origin = [(key, _abbreviate(value)) for key, value in model.provenance.items()]
    return [(key, text) for key, text in [*facts.items(), *origin] if text]


def _outputs(model: Model) -> str:
    if not model.suffixes:
        return ""
    return ", ".join(f"NAME{suffix}" for suffix in model.output_suffixes)


def _grouping(model: Model) -> str:
    if not model.grouping:
        return ""
    if (kind := model.grouping.combination) != "mean":
        return f"one {kind} for the rows of an event, which count by their errors"
    mean = "geometric mean" if model.grouping.logarithmic else "mean"
    weight = f", weighted by {model.grouping.weight}" if model.grouping.weight else ""
    return f"rows of one id are one event, with the {mean} of their scores{weight}"


def _further_tables(model: Model) -> Iterator[TitledTable]:
    inputs = model.inputs
    if inputs.definitions:
        rows = [(name, text, inputs.titles.get(name, "")) for name, text in inputs.definitions]
        yield TitledTable("Named columns", ["name", "expression", "title"], rows)
    for name, collection in inputs.collections.items():
        order = f"by falling {collection.sort}" if collection.sort else "as they come"
        title = f"The collection {name}: {_objects(collection)}, {order}"
        uses = ["feature"] * len(collection.features) + ["pairs"] * len(collection.pairs)
        texts = [*collection.features, *collection.pairs]
        yield TitledTable(title, ["expression", "use"], list(zip(texts, uses, strict=True)))
    if cuts := model.cuts:
        bins = zip(pairwise(cuts.edges), cuts.thresholds, strict=True)
        rows = [
            (f"{low:.6g}", f"{high:.6g}", "none pass" if cut is None else f"{cut:.6g}")
            for (low, high), cut in bins
        ]
        yield TitledTable(
            f"Cuts in bins of {cuts.expression}", ["from", "to", "score at least"], rows
        )


def _objects(collection: Collection) -> str:
    return f"up to {collection.max:,} objects" if collection.max else "any number of objects"


def _feature_rows(model: Model) -> list[tuple[str, str]]:
    return [(name, _training_values(model, name)) for name in model.features]


def _training_values(model: Model, name: str) -> str:
    """Describe the categories, or the shape and range, that a feature had in training."""
    inputs = model.inputs
    if name in inputs.categories:
        return _abbreviate(", ".join(inputs.categories[name]))
    words = ["×".join(map(str, inputs.shapes[name])) + " values"] if name in inputs.shapes else []
    if name in inputs.collections:
        return f"a collection of {_objects(inputs.collections[name])}"
    if model.ranges is not None:
        low, high = model.ranges[:, inputs.spans[name]]
        words.append(f"{np.fmin.reduce(low):.6g} to {np.fmax.reduce(high):.6g}")
        if name in inputs.shifts:
            words[-1] += f" as {inputs.written(name)}"
    if model.saw_missing is not None and model.saw_missing[inputs.spans[name]].any():
        words.append("or missing")
    return ", ".join(words) or "unknown"


def _folds(model: Model) -> str:
    if len(model.predictors) == 1:
        return "none: one model scores all events"
    rule = model.fold_rule
    by = {"hash": "a hash of the features", "entry": "the entry number"}
    return (
        f"{len(model.predictors)}, picked by {by.get(rule.source, ', '.join(rule.id_expressions))}"
    )


def _outline(part: Predictor) -> str:
    """Describe a predictor in a few words."""
    if isinstance(part, Forest):
        return f"forest of {part.n_trees:,} trees and {len(part.feature):,} nodes"
    inner = Counter(item.kind for item in part.parts() if item is not part and item.kind != "chain")
    held = ", ".join(f"{count} {kind}" for kind, count in inner.items())
    return f"{part.kind} ({held})" if held else getattr(part, "function", part.kind)


def _abbreviate(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + " ..."
