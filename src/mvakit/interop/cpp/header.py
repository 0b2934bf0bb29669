"""The whole header: names, missing-value marks and fold routing around the predictors."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import TypedDict

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from mvakit.errors import Error, check_choice, listing
from mvakit.interop.cpp.feature_check import check_features
from mvakit.interop.cpp.features import write_features
from mvakit.interop.cpp.predictors import add_function
from mvakit.interop.cpp.running import compiler, run_features, run_header
from mvakit.interop.cpp.source import RESERVED_WORDS, CppSource, number, text_literal
from mvakit.interop.draft import ExportDraft, describe_event_id, needs_event_id
from mvakit.model.model import Model
from mvakit.version import VERSION

LAYOUTS = ("array", "branches")


class _NameFields(TypedDict):
    """The template's fields that describe the inputs and outputs. Names are C++ literals."""

    features: list[str]
    classes: list[str]
    categories: list[tuple[int, list[str]]]
    shapes: list[tuple[int, str]]
    suffixes: list[str]
    id_name: str
    n_ids: int
    rows: bool  # whether it scores each object
    width: int
    n_outputs: int


class _RoutingFields(TypedDict):
    """The template's fields that handle missing-value marks and choose a fold."""

    folds: list[str]  # the name of each fold's function
    n_folds: int
    takes_ids: bool
    hashed_fold: str  # a C++ expression for the fold of an event without an id
    marks: str  # the end of the comment that lists the marks
    marked: str  # a C++ expression for feature j, with NaN in place of a mark
    as_inputs: str  # the function that takes the features which the header has computed itself


def draft_header(model: Model, path: Path, namespace: str, layout: str | None) -> ExportDraft:
    _check_namespace(namespace)
    check_choice("layout", layout or LAYOUTS[0], LAYOUTS)
    source = CppSource(layout or LAYOUTS[0])
    fields = {**_name_fields(model), **_routing_fields(model, source)}
    code = write_features(model, source)
    fields |= {"namespace": namespace, "version": VERSION, "code": code}
    fields["body"] = source.text(_render(fields | {"body": "", "stamp": ""}))
    stamp = hashlib.sha256(repr(fields).encode()).hexdigest()[:16]
    header = f"{_render(fields | {'stamp': stamp})}\n".encode()
    notes = list(_how_to_call(model, namespace))
    if source.layout == "array" and "branches" in source.layouts_used:
        notes.append("Trees that the array layout cannot hold are written as branches.")
    run = partial(run_header, header, namespace, needs_event_id(model))
    run_columns = partial(run_features, header, namespace, needs_event_id(model))
    check = partial(check_features, model, code, run_columns)
    return ExportDraft(
        {path: header},
        notes,
        " ".join(compiler()),
        run,
        1e-6,
        needs_event_id(model),
        check_features=check,
    )


def _render(fields: dict[str, object]) -> str:
    return _templates().get_template("header.hpp.jinja").render(fields)


@cache
def _templates() -> Environment:
    loader = PackageLoader("mvakit.interop.cpp", ".")
    return Environment(loader=loader, trim_blocks=True, undefined=StrictUndefined)


def _check_namespace(namespace: str) -> None:
    for name in namespace.split("::"):
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) or name in RESERVED_WORDS:
            raise Error(f"{namespace!r} cannot be a C++ namespace. Give one such as my::tagger.")


def _name_fields(model: Model) -> _NameFields:
    """Users' text enters the header only as string literals, and as names of letters and digits."""
    inputs, rule = model.inputs, model.fold_rule
    numbered = list(enumerate(inputs.features))
    return {
        "features": [text_literal(inputs.written(name)) for name in inputs.features],
        "classes": [text_literal(name) for name in model.labels],
        "categories": [
            (j, [text_literal(value) for value in inputs.categories[name]])
            for j, name in numbered
            if name in inputs.categories
        ],
        "shapes": [
            (j, " x ".join(f"{size:d}" for size in inputs.shapes[name]))
            for j, name in numbered
            if name in inputs.shapes
        ],
        "suffixes": [
            text_literal(re.sub("[^A-Za-z0-9]", "_", end)) for end in model.output_suffixes
        ],
        "id_name": text_literal(
            "Entry$" if rule.source == "entry" else ", ".join(rule.id_expressions)
        ),
        "n_ids": len(rule.id_expressions),
        "rows": bool(inputs.rows),
        "width": inputs.width,
        "n_outputs": model.n_outputs,
    }


def _routing_fields(model: Model, source: CppSource) -> _RoutingFields:
    rule, count = model.fold_rule, len(model.predictors)
    marks = [np.float32(mark) for mark in model.inputs.missing if not np.isnan(mark)]
    is_mark = " || ".join(f"features[j] == {number(mark)}" for mark in marks)
    exceptions = ""
    if not model.inputs.takes_marks.all():
        is_mark = f"{source.array(model.inputs.takes_marks)}[j] && ({is_mark})"
        exceptions = f", but not in {', '.join(map(text_literal, model.inputs.without_marks))}"
    hashed_fold = "0"
    if count > 1:
        columns = f"detail::{source.array(np.array(rule.columns, int))}, {len(rule.columns)}"
        hashed = f"detail::{source.helper('feature_hash')}(x.data(), {columns}, {rule.seed:d}u)"
        hashed_fold = f"{hashed} % {count}"
    return {
        "folds": [add_function(predictor, source) for predictor in model.predictors],
        "n_folds": count,
        "takes_ids": needs_event_id(model),
        "hashed_fold": hashed_fold,
        "marks": "".join(f", and so is {mark:g}" for mark in marks) + exceptions,
        "as_inputs": "marked" if model.inputs.dialect.follows_draw else "widened",
        "marked": f"{is_mark} ? absent : features[j]" if marks else "features[j]",
    }


def _how_to_call(model: Model, namespace: str) -> Iterator[str]:
    yield (
        f'In RDataFrame, call {namespace}::define(df, "score"). Elsewhere, fill '
        f"{namespace}::Columns with an event's columns and call {namespace}::score(columns)."
    )
    if shifted := [model.inputs.written(text) for text in model.inputs.shifts]:
        yield f"So that float32 can hold them, the computed features are {listing(shifted)}."
    values = f"the {model.inputs.width} values that {namespace}::feature_names lists"
    if needs_event_id(model):
        id_ = describe_event_id(model)
        yield f"Or call {namespace}::score(features, id) on {values}; the id is {id_}."
    else:
        yield f"Or call {namespace}::score(features) on {values}."
