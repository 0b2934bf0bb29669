"""Boosted trees as weight files for `TMVA::Reader`, one for each fold."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

from mvakit import limits
from mvakit.arrays import Float32, Float64, Int64
from mvakit.errors import Error, listing
from mvakit.folds import fold_of
from mvakit.interop.draft import ExportDraft, describe_event_id, needs_event_id
from mvakit.interop.tmva.missing_values import (
    TreeRewriter,
    ValueRange,
    XmlNode,
    ranges_of_marks,
    widen_ranges,
)
from mvakit.interop.tmva.reader import read_predictor
from mvakit.interop.tmva.variables import inputs_for_tmva
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import steps_of
from mvakit.predictors.forest import Forest
from mvakit.predictors.links import Link
from mvakit.predictors.tmva import Complete
from mvakit.predictors.transforms import Columns
from mvakit.version import VERSION

NODES = limits.Limit(2_000_000, "tree nodes in a TMVA file")
# Only the marks themselves count as missing while the trees stay within this number of nodes, or
# within this multiple of their original size. Otherwise the ranges are widened.
_EXACT_MAX_NODES, _EXACT_MAX_GROWTH = 200_000, 2
_ESCAPES = {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ANALYSIS_TYPES = {"sigmoid": "Classification", "tanh": "Classification", "softmax": "Multiclass"}
_OUTPUT_NOTES = {
    "sigmoid": "The Reader gives 2p − 1, where p is the model's score.",
    "tanh": "The Reader gives the model's score.",
    "softmax": "The Reader's EvaluateMulticlass gives the model's scores.",
    "": "The Reader's EvaluateRegression gives the model's score.",
}


@dataclass(frozen=True)
class _XmlFold:
    forest: Forest  # on the model's own columns
    link: str
    trees: list[list[XmlNode]]
    missing: list[list[ValueRange]]  # for each column, the values that count as missing


def draft_xml(model: Model, path: Path) -> ExportDraft:
    with np.errstate(over="ignore"):
        marks = np.array([m for m in model.inputs.missing if not np.isnan(m)], np.float32)
    ranges = _exact_ranges(model, marks)
    folds = [
        _rewrite_fold(*_boosted_trees(predictor), ranges, model.ranges)
        for predictor in model.predictors
    ]
    if not folds[0].link and model.score_kind not in ("value", "foreign"):
        raise _unsupported_in_xml("averaged trees")
    features, model = model.features, replace(model, inputs=inputs_for_tmva(model))
    changed = [new for old, new in zip(features, model.features, strict=True) if old != new]
    renamed = [f"The Reader knows some features as {listing(changed)}."] if changed else []
    texts = ["\n".join(_document_lines(model, fold)).encode() for fold in folds]
    return ExportDraft(
        dict(zip(_paths(path, len(folds)), texts, strict=True)),
        [*_notes(model, folds, marks), *renamed],
        "mvakit's own reader of TMVA files",
        partial(_score_files, texts, folds[0].link == "sigmoid"),
        1e-5,
        needs_event_id=len(folds) > 1,
        adapt_probes=partial(_with_marks, folds, marks),
    )


def _exact_ranges(model: Model, marks: Float32) -> list[list[ValueRange]]:
    return [ranges_of_marks(marks) if takes else [] for takes in model.inputs.takes_marks]


def _boosted_trees(predictor: Predictor) -> tuple[Forest, str]:
    """The predictor as one forest on the model's columns, and the name of its link function."""
    if "forest" not in (kinds := dict.fromkeys(part.kind for part in predictor.parts())):
        raise _unsupported_in_xml(f"no trees, only parts of the kinds {listing(kinds)}")
    steps = list(steps_of(predictor.inner if isinstance(predictor, Complete) else predictor))
    columns = np.arange(predictor.n_inputs)
    while len(steps) > 1 and isinstance(first := steps[0], Columns):
        columns, steps = columns[first.columns], steps[1:]
    link = ""
    if len(steps) > 1 and isinstance(last := steps[-1], Link) and last.function in _ANALYSIS_TYPES:
        link, steps = last.function, steps[:-1]
    if len(steps) > 1 or not isinstance(forest := steps[0], Forest):
        other = next((step for step in steps if not isinstance(step, Forest)), steps[0])
        averaged = isinstance(other, Link) and other.function == "clip"
        raise _unsupported_in_xml(
            "averaged trees" if averaged else f"a part of the kind {other.kind!r}"
        )
    if forest.combine != "sum" or (forest.special >= 0).any():
        raise _unsupported_in_xml("categorical or linear splits, or a median of trees")
    if (forest.n_outputs > 1) != (link == "softmax"):
        raise _unsupported_in_xml("several outputs that are not boosted class probabilities")
    feature = np.where(forest.feature >= 0, columns[forest.feature], -1)
    return replace(forest, n_features=predictor.n_inputs, feature=feature), link


def _unsupported_in_xml(what: str) -> Error:
    return Error(
        f"TMVA XML is written for plain boosted trees only, but the model has {what}. "
        "Try .hpp or .onnx."
    )


def _rewrite_fold(
    forest: Forest, link: str, exact: list[list[ValueRange]], trained: Float32 | None
) -> _XmlFold:
    """Add cuts around the marks: exactly if the trees stay small, or else with wider ranges."""
    exact_limit = min(max(_EXACT_MAX_NODES, _EXACT_MAX_GROWTH * len(forest.feature)), NODES.most)
    for missing, max_nodes in (
        (exact, exact_limit),
        (widen_ranges(exact, forest, trained), NODES.most),
    ):
        trees: list[list[XmlNode]] = []
        rewriter, nodes_left = TreeRewriter(forest, missing), max_nodes // forest.value.shape[1]
        while len(trees) < forest.n_trees and nodes_left >= 0:
            trees.append(list(islice(rewriter.tree(len(trees)), nodes_left + 1)))
            nodes_left -= len(trees[-1])
        if nodes_left >= 0:
            return _XmlFold(forest, link, trees, missing)
    raise Error(
        f"With cuts for any missing-value marks, it passes the limit of {NODES.most:,} {NODES.of}. "
        "Train shallower trees, or export to .hpp or .onnx."
    )


def _paths(path: Path, count: int) -> list[Path]:
    if count == 1:
        return [path]
    ending = ".weights.xml" if path.name.endswith(".weights.xml") else path.suffix
    stem = path.name.removesuffix(ending)
    return [path.with_name(f"{stem}_fold{k}{ending}") for k in range(count)]


def _quoted(text: str) -> str:
    if _NOT_XML.search(text):
        raise Error(f"XML cannot hold the control character in {text!r}. Rename the column.")
    return f'"{escape(text, _ESCAPES)}"'


def _variable_tag(tag: str, index: str, j: int, name: str) -> str:
    """The Reader strips spaces from the expression it is given, so the file's must have none."""
    expression, label = _quoted(name.replace(" ", "")), _quoted(name)
    names = f"Expression={expression} Label={label} Title={label}"
    internal = re.sub(r"\W", "_", name, flags=re.ASCII)
    return f'<{tag} {index}="{j}" {names} Unit="" Internal="{internal}" Type="F" Min="0" Max="0"/>'


def _document_lines(model: Model, fold: _XmlFold) -> Iterator[str]:
    task, names = _ANALYSIS_TYPES.get(fold.link, "Regression"), model.inputs.column_names
    labels = model.labels or tuple(f"class{k}" for k in range(model.n_outputs))
    classes = {"Classification": ("Signal", "Background"), "Multiclass": labels}.get(task, (task,))
    trees = _interleaved_trees(fold)
    depth = max((node.depth for tree in fold.trees for node in tree), default=0)
    options = {"NTrees": len(trees), "MaxDepth": depth, "BoostType": "Grad", "UseYesNoLeaf": False}
    yield '<?xml version="1.0"?>\n<MethodSetup Method="BDT::BDT">\n<GeneralInfo>'
    yield f'<Info name="Creator" value="mvakit {VERSION}"/>'
    yield f'<Info name="AnalysisType" value="{task}"/>\n</GeneralInfo>\n<Options>'
    yield from (f'<Option name="{k}" modified="Yes">{v}</Option>' for k, v in options.items())
    yield f'</Options>\n<Variables NVar="{len(names)}">'
    yield from (_variable_tag("Variable", "VarIndex", j, name) for j, name in enumerate(names))
    yield f'</Variables>\n<Spectators NSpec="0"/>\n<Classes NClass="{len(classes)}">'
    yield from (f'<Class Name={_quoted(name)} Index="{k}"/>' for k, name in enumerate(classes))
    yield "</Classes>"
    if task == "Regression":
        yield f'<Targets NTrgt="1">{_variable_tag("Target", "TargetIndex", 0, "target")}</Targets>'
    yield '<Transformations NTransformations="0"/>\n<MVAPdfs/>'
    yield f'<Weights NTrees="{len(trees)}" AnalysisType="1">'
    # In a regression, the Reader adds the first tree's weight to the result.
    weight = 0 if task == "Regression" else 1
    for number, (nodes, values) in enumerate(trees):
        yield f'<BinaryTree type="DecisionTree" boostWeight="{weight}" itree="{number}">'
        yield from _node_lines(nodes, values)
        yield "</BinaryTree>"
    yield "</Weights>\n</MethodSetup>\n"


def _interleaved_trees(fold: _XmlFold) -> list[tuple[list[XmlNode], Float64]]:
    """The trees and their node values in TMVA's order, which cycles through the classes.

    The first tree of each class is a single leaf that holds its base score.
    """
    forest, leaf = fold.forest, [XmlNode(0, "s", -1, 0.0, 0)]
    factor = 0.5 if fold.link == "sigmoid" else 1.0  # the Reader doubles the sum
    values = factor * forest.value
    by_class = [[(leaf, np.array([factor * base]))] for base in forest.base]
    for nodes, output in zip(fold.trees, forest.output, strict=True):
        for k, column in enumerate(values.T, output):
            by_class[k].append((nodes, column))
    rounds = zip_longest(*by_class, fillvalue=(leaf, np.zeros(1)))
    return [tree for one_round in rounds for tree in one_round]


def _node_lines(nodes: Iterable[XmlNode], values: Float64) -> Iterator[str]:
    unclosed = 0
    for depth, side, feature, cut, forest_node in nodes:
        result, end = (values[forest_node], '-99"/') if feature < 0 else (0, '0"')
        yield (
            f'{"</Node>" * (unclosed - depth)}<Node pos="{side}" depth="{depth}" NCoef="0" '
            f'IVar="{feature}" Cut="{cut:.9g}" cType="1" res="{result:.9g}" rms="0" purity="0" '
            f'nType="{end}>'
        )
        unclosed = depth + 1 if feature >= 0 else depth
    yield "</Node>" * unclosed


def _notes(model: Model, folds: list[_XmlFold], marks: Float32) -> Iterator[str]:
    yield _OUTPUT_NOTES[folds[0].link]
    if len(folds) > 1:
        yield "TMVA XML cannot hold the fold rule. " + (
            f"Score an event with file id mod {len(folds)}; the id is {describe_event_id(model)}."
            if needs_event_id(model)
            else "Any one file serves for events that were not trained on."
        )
    listed = " or ".join(f"{mark:g}" for mark in marks)
    yield "TMVA XML cannot hold NaN as a missing value. " + (
        f"Give the Reader only the mark {listed}, never NaN."
        if len(marks)
        else "Give the Reader none, or train with a mark such as `missing: [-999]`."
    )
    if any(fold.missing != _exact_ranges(model, marks) for fold in folds):
        yield f"To keep trees small, values past {listed} and the training range count as missing."
    if model.inputs.rows:
        yield f"TMVA XML cannot hold `rows`: give the Reader one {model.inputs.rows} at a time."
    if model.inputs.categories:
        yield "TMVA XML cannot hold categories: give the Reader each category's number instead."


def _with_marks(folds: list[_XmlFold], marks: Float32, x: Float32) -> Float32:
    """Replace NaN, and values that any fold counts as missing, by the first mark or else by 0."""
    is_missing, capped = np.isnan(x), np.minimum(x.astype(float), 2.0**128)
    for fold in folds:
        for j, ranges in enumerate(fold.missing):
            for start, end in set(ranges) - set(ranges_of_marks(marks)):
                is_missing[:, j] |= (start <= capped[:, j]) & (capped[:, j] < end)
    return np.where(is_missing, marks[0] if len(marks) else np.float32(0), x)


def _score_files(texts: list[bytes], two_classes: bool, x: Float32, ids: Int64) -> Float64:
    """Score with the written XML, and undo the Reader's 2p - 1 for two classes."""
    found = np.array([read_predictor(text).score(x) for text in texts], np.float64)
    scores = found[fold_of(ids, len(texts)), np.arange(len(x))]
    return (scores + 1) / 2 if two_classes else scores
