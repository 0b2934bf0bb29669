"""What `mvakit inspect` shows of a model."""

import json
from collections import Counter
from typing import Any

import numpy as np

from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import steps_of
from mvakit.predictors.forest import Forest

_KINDS = {
    "probability": "a probability, from 0 to 1",
    "rank": "a rank, which orders events but is no probability",
    "value": "an estimate of the target",
    "label": "the number of a cluster",
    "foreign": "as the tool that trained the model gives it",
}
_LONGEST_FACT = 1000


def model_facts(model: Model) -> list[tuple[str, str]]:
    two_classes = model.n_outputs == 1 and len(model.classes) == 2
    facts = {
        "score": _KINDS[model.score_kind],
        "classes": " against ".join(model.classes[::-1])
        if two_classes
        else ", ".join(model.classes),
        "folds": _folds(model),
        "parts": " > ".join(map(_outline, steps_of(model.predictors[0]))),
        "missing": ", ".join(f"{mark:g}" for mark in model.inputs.missing),
    }
    origin = [(key, _brief(value)) for key, value in model.provenance.items()]
    return [(key, text) for key, text in [*facts.items(), *origin] if text]


def feature_facts(model: Model) -> list[tuple[str, str]]:
    return [(name, _seen(model, name)) for name in model.features]


def _seen(model: Model, name: str) -> str:
    inputs = model.inputs
    if name in inputs.categories:
        return _brief(", ".join(inputs.categories[name]))
    words = ["×".join(map(str, inputs.shapes[name])) + " values"] if name in inputs.shapes else []
    if model.ranges is not None:
        low, high = model.ranges[:, inputs.spans[name]]
        words.append(f"{np.fmin.reduce(low):.6g} to {np.fmax.reduce(high):.6g}")
    return ", ".join(words) or "unknown"


def _folds(model: Model) -> str:
    if len(model.predictors) == 1:
        return "none: one model scores all events"
    rule = model.fold_rule
    by = {"hash": "a hash of the features", "entry": "the entry number"}
    return f"{len(model.predictors)}, picked by {by.get(rule.source, rule.expression)}"


def _outline(part: Predictor) -> str:
    if isinstance(part, Forest):
        return f"forest of {part.n_trees:,} trees and {len(part.feature):,} nodes"
    inner = Counter(item.kind for item in part.parts() if item is not part and item.kind != "chain")
    held = ", ".join(f"{count} {kind}" for kind, count in inner.items())
    return f"{part.kind} ({held})" if held else getattr(part, "function", part.kind)


def _brief(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_FACT else text[:_LONGEST_FACT] + " ..."
