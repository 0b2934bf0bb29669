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
from mvakit.interop.draft import Draft, id_in_words, takes_ids
from mvakit.interop.tmva.marks import Node, Span, Unmarked, spans_of, widened
from mvakit.interop.tmva.reader import predictor_in
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import steps_of
from mvakit.predictors.forest import Forest
from mvakit.predictors.links import Link
from mvakit.predictors.tmva import Complete
from mvakit.predictors.transforms import Columns
from mvakit.version import VERSION

NODES = limits.Limit(2_000_000, "tree nodes in a TMVA file")
# Up to the larger of these sizes, values beyond a mark are kept apart from it.
_EXACT_NODES, _GROWTH = 200_000, 2
_ESCAPES = {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TASKS = {"sigmoid": "Classification", "tanh": "Classification", "softmax": "Multiclass"}
_OUTPUTS = {
    "sigmoid": "The Reader gives 2p − 1, where p is the model's score.",
    "tanh": "The Reader gives the model's score.",
    "softmax": "The Reader's EvaluateMulticlass gives the model's scores.",
    "": "The Reader's EvaluateRegression gives the model's score.",
}


@dataclass(frozen=True)
class _Fold:
    forest: Forest  # on the model's own columns
    link: str
    trees: list[list[Node]]
    missing: list[list[Span]]  # for each column


def draft_xml(model: Model, path: Path) -> Draft:
    with np.errstate(over="ignore"):
        marks = np.array([m for m in model.inputs.missing if not np.isnan(m)], np.float32)
    folds = [_fold(*_boosted_trees(predictor), spans_of(marks)) for predictor in model.predictors]
    if not folds[0].link and model.score_kind not in ("value", "foreign"):
        raise _beyond_format("averaged trees")
    texts = ["\n".join(_document(model, fold)).encode() for fold in folds]
    return Draft(
        dict(zip(_paths(path, len(folds)), texts, strict=True)),
        list(_notes(model, folds, marks)),
        "mvakit's own reader of TMVA files",
        partial(_read_back, texts, folds[0].link == "sigmoid"),
        1e-5,
        takes_ids=len(folds) > 1,
        admissible=partial(_admissible, folds, marks),
    )


def _boosted_trees(predictor: Predictor) -> tuple[Forest, str]:
    if "forest" not in (kinds := dict.fromkeys(part.kind for part in predictor.parts())):
        raise _beyond_format(f"no trees, only parts of the kinds {listing(kinds)}")
    steps = list(steps_of(predictor.inner if isinstance(predictor, Complete) else predictor))
    columns = np.arange(predictor.n_inputs)
    while len(steps) > 1 and isinstance(first := steps[0], Columns):
        columns, steps = columns[first.columns], steps[1:]
    link = ""
    if len(steps) > 1 and isinstance(last := steps[-1], Link) and last.function in _TASKS:
        link, steps = last.function, steps[:-1]
    if len(steps) > 1 or not isinstance(forest := steps[0], Forest):
        other = next((step for step in steps if not isinstance(step, Forest)), steps[0])
        averaged = isinstance(other, Link) and other.function == "clip"
        raise _beyond_format("averaged trees" if averaged else f"a part of the kind {other.kind!r}")
    if forest.combine != "sum" or (forest.special >= 0).any():
        raise _beyond_format("categorical or linear splits, or a median of trees")
    if (forest.n_outputs > 1) != (link == "softmax"):
        raise _beyond_format("several outputs that are not boosted class probabilities")
    feature = np.where(forest.feature >= 0, columns[forest.feature], -1)
    return replace(forest, n_features=predictor.n_inputs, feature=feature), link


def _beyond_format(what: str) -> Error:
    return Error(
        f"TMVA XML is written for plain boosted trees only, but the model has {what}. "
        "Try .hpp or .onnx."
    )


def _fold(forest: Forest, link: str, spans: list[Span]) -> _Fold:
    exact = [spans] * forest.n_inputs
    modest = min(max(_EXACT_NODES, _GROWTH * len(forest.feature)), NODES.most)
    for missing, most in ((exact, modest), (widened(spans, forest), NODES.most)):
        trees: list[list[Node]] = []
        unmarked, room = Unmarked(forest, missing), most // forest.value.shape[1]
        while len(trees) < forest.n_trees and room >= 0:
            trees.append(list(islice(unmarked.tree(len(trees)), room + 1)))
            room -= len(trees[-1])
        if room >= 0:
            return _Fold(forest, link, trees, missing)
    raise Error(
        f"With cuts for any missing-value marks, it passes the limit of {NODES.most:,} {NODES.of}. "
        "Train shallower trees, or export to .hpp or .onnx."
    )


def _paths(path: Path, count: int) -> list[Path]:
    ending = ".weights.xml" if path.name.endswith(".weights.xml") else path.suffix
    stem = path.name.removesuffix(ending)
    return (
        [path.with_name(f"{stem}_fold{k}{ending}") for k in range(count)] if count > 1 else [path]
    )


def _quoted(text: str) -> str:
    if _NOT_XML.search(text):
        raise Error(f"XML cannot hold the control character in {text!r}. Rename the column.")
    return f'"{escape(text, _ESCAPES)}"'


def _variable(tag: str, index: str, j: int, name: str) -> str:
    """The Reader drops spaces from the expression that it is given, but not from the file's."""
    expression, label = _quoted(name.replace(" ", "")), _quoted(name)
    names = f"Expression={expression} Label={label} Title={label}"
    internal = re.sub(r"\W", "_", name, flags=re.ASCII)
    return f'<{tag} {index}="{j}" {names} Unit="" Internal="{internal}" Type="F" Min="0" Max="0"/>'


def _document(model: Model, fold: _Fold) -> Iterator[str]:
    task, names = _TASKS.get(fold.link, "Regression"), model.inputs.column_names
    labels = model.labels or tuple(f"class{k}" for k in range(model.n_outputs))
    classes = {"Classification": ("Signal", "Background"), "Multiclass": labels}.get(task, (task,))
    trees = _in_turn(fold)
    depth = max((node.depth for tree in fold.trees for node in tree), default=0)
    options = {"NTrees": len(trees), "MaxDepth": depth, "BoostType": "Grad", "UseYesNoLeaf": False}
    yield '<?xml version="1.0"?>\n<MethodSetup Method="BDT::BDT">\n<GeneralInfo>'
    yield f'<Info name="Creator" value="mvakit {VERSION}"/>'
    yield f'<Info name="AnalysisType" value="{task}"/>\n</GeneralInfo>\n<Options>'
    yield from (f'<Option name="{k}" modified="Yes">{v}</Option>' for k, v in options.items())
    yield f'</Options>\n<Variables NVar="{len(names)}">'
    yield from (_variable("Variable", "VarIndex", j, name) for j, name in enumerate(names))
    yield f'</Variables>\n<Spectators NSpec="0"/>\n<Classes NClass="{len(classes)}">'
    yield from (f'<Class Name={_quoted(name)} Index="{k}"/>' for k, name in enumerate(classes))
    yield "</Classes>"
    if task == "Regression":
        yield f'<Targets NTrgt="1">{_variable("Target", "TargetIndex", 0, "target")}</Targets>'
    yield '<Transformations NTransformations="0"/>\n<MVAPdfs/>'
    yield f'<Weights NTrees="{len(trees)}" AnalysisType="1">'
    weight = int(task != "Regression")  # a regression adds its first tree's weight
    for number, (nodes, values) in enumerate(trees):
        yield f'<BinaryTree type="DecisionTree" boostWeight="{weight}" itree="{number}">'
        yield from _nodes(nodes, values)
        yield "</BinaryTree>"
    yield "</Weights>\n</MethodSetup>\n"


def _in_turn(fold: _Fold) -> list[tuple[list[Node], Float64]]:
    """Trees with their nodes' values. Classes take turns, and each starts with its constant."""
    forest, leaf = fold.forest, [Node(0, "s", -1, 0.0, 0)]
    factor = 0.5 if fold.link == "sigmoid" else 1.0  # the Reader doubles the sum
    values = factor * forest.value
    by_class = [[(leaf, np.array([factor * base]))] for base in forest.base]
    for nodes, output in zip(fold.trees, forest.output, strict=True):
        for k, column in enumerate(values.T, output):
            by_class[k].append((nodes, column))
    rounds = zip_longest(*by_class, fillvalue=(leaf, np.zeros(1)))
    return [tree for one_round in rounds for tree in one_round]


def _nodes(nodes: Iterable[Node], values: Float64) -> Iterator[str]:
    unclosed = 0
    for depth, side, feature, cut, origin in nodes:
        result, end = (values[origin], '-99"/') if feature < 0 else (0, '0"')
        yield (
            f'{"</Node>" * (unclosed - depth)}<Node pos="{side}" depth="{depth}" NCoef="0" '
            f'IVar="{feature}" Cut="{cut:.9g}" cType="1" res="{result:.9g}" rms="0" purity="0" '
            f'nType="{end}>'
        )
        unclosed = depth + (feature >= 0)
    yield "</Node>" * unclosed


def _notes(model: Model, folds: list[_Fold], marks: Float32) -> Iterator[str]:
    yield _OUTPUTS[folds[0].link]
    if len(folds) > 1:
        yield "TMVA XML cannot hold the fold rule. " + (
            f"Score an event with file id mod {len(folds)}; the id is {id_in_words(model)}."
            if takes_ids(model)
            else "Any one file serves for events that were not trained on."
        )
    listed = " or ".join(f"{mark:g}" for mark in marks)
    yield "TMVA XML cannot hold NaN as a missing value. " + (
        f"Give the Reader only the mark {listed}, never NaN."
        if len(marks)
        else "Give the Reader none, or train with a mark such as `missing: [-999]`."
    )
    if any(spans != spans_of(marks) for fold in folds for spans in fold.missing):
        yield f"To keep trees small, values further out than {listed} may count as missing."
    if model.inputs.categories:
        yield "TMVA XML cannot hold text: give the Reader each category's number instead."


def _admissible(folds: list[_Fold], marks: Float32, x: Float32) -> Float32:
    """With a mark for NaN, and for the values that count as missing in any of the files."""
    absent, capped = np.isnan(x), np.minimum(x.astype(float), 2.0**128)
    for fold in folds:
        for j, spans in enumerate(fold.missing):
            for start, end in set(spans) - set(spans_of(marks)):
                absent[:, j] |= (start <= capped[:, j]) & (capped[:, j] < end)
    return np.where(absent, marks[0] if len(marks) else np.float32(0), x)


def _read_back(texts: list[bytes], centred: bool, x: Float32, ids: Int64) -> Float64:
    found = np.array([predictor_in(text).score(x) for text in texts], np.float64)
    scores = found[fold_of(ids, len(texts)), np.arange(len(x))]
    return (scores + 1) / 2 if centred else scores
