"""Fitted scikit-learn trees, forests and boosted trees."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mvakit import limits
from mvakit.arrays import Array
from mvakit.errors import Error, listing
from mvakit.interop.ensembles import imported_model, with_link
from mvakit.interop.thresholds import bin_edges, less_offsets, offset_for
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.predictors.trees.assemble import TreeArrays, assemble


class _Imported(NamedTuple):
    predictor: Predictor
    categories: dict[int, list[Any]] = {}  # noqa: RUF012 (of each column that holds text)
    offsets: Sequence[float] = ()


_LINKS = {
    "IdentityLink": None,
    "LogLink": "exp",
    "LogitLink": "sigmoid",
    "HalfLogitLink": "sigmoid",
    "MultinomialLogit": "softmax",
}


def from_sklearn(fitted: Any) -> Model:
    """A model that scores like `predict_proba` (its second column for two classes) or `predict`."""
    name = type(fitted).__name__
    if name not in _READERS or not type(fitted).__module__.startswith("sklearn."):
        raise Error(
            f"A {name} of {type(fitted).__module__.partition('.')[0]} cannot be imported. Give the "
            f"path of a saved model, or scikit-learn's {listing(_READERS, len(_READERS))}."
        )
    if not any(hasattr(fitted, part) for part in ("tree_", "estimators_", "_predictors")):
        raise Error(f"This {name} is not fitted. Call its fit first.")
    classes = getattr(fitted, "classes_", ())
    if len(classes) and getattr(fitted, "n_outputs_", 1) > 1:
        raise Error(f"A {name} with several labels an event is not supported.")
    limits.CLASSES.check(len(classes), f"The {name}")
    predictor, categories, offsets = _READERS[name](fitted)
    names = _feature_names(fitted)
    return imported_model(
        predictor, names, categories, classes, offsets=offsets, source="scikit-learn", method=name
    )


def _feature_names(fitted: Any) -> list[str]:
    default = [f"x{j}" for j in range(fitted.n_features_in_)]
    return list(getattr(fitted, "feature_names_in_", default))


def _tree(member: Any, value: Array, output: int = 0) -> TreeArrays:
    nodes = member.tree_
    feature = np.where(nodes.children_left < 0, -1, nodes.feature)
    children = nodes.children_left, nodes.children_right
    missing_left, cover = nodes.missing_go_to_left, nodes.n_node_samples
    return TreeArrays(feature, nodes.threshold, *children, value, missing_left, cover, output)


def _read_averaged_trees(fitted: Any) -> _Imported:
    members = getattr(fitted, "estimators_", [fitted])
    outputs = slice(1, 2) if len(getattr(fitted, "classes_", ())) == 2 else slice(None)
    values = [m.tree_.value.reshape(m.tree_.node_count, -1)[:, outputs] for m in members]
    trees = [_tree(m, value / len(members)) for m, value in zip(members, values, strict=True)]
    return _Imported(assemble(trees, fitted.n_features_in_, np.zeros(values[0].shape[1])))


def _read_adaboost(fitted: Any) -> _Imported:
    """SAMME with K classes: a tree votes 1 for its class and -1/(K - 1) for each other class.

    The weighted mean of the votes is divided by K - 1 before the softmax.
    """
    n_others, members = fitted.n_classes_ - 1, fitted.estimators_
    if not hasattr(members[0], "tree_") or not n_others:
        raise Error("An AdaBoostClassifier is supported only with trees and two classes or more.")
    votes = np.where(np.eye(n_others + 1), 1, -1 / n_others) / n_others
    votes = votes[:, 1:] * 2 if n_others == 1 else votes
    tree_weights = fitted.estimator_weights_[: len(members)] / fitted.estimator_weights_.sum()
    trees = [
        _tree(member, weight * votes[member.tree_.value[:, 0].argmax(axis=1)])
        for member, weight in zip(members, tree_weights, strict=True)
    ]
    forest = assemble(trees, fitted.n_features_in_, np.zeros(votes.shape[1]))
    return _Imported(with_link(forest, "sigmoid" if n_others == 1 else "softmax"))


def _read_gradient_boosting(fitted: Any) -> _Imported:
    if fitted.init not in (None, "zero"):
        raise Error(
            f"Boosting that starts from init={type(fitted.init).__name__} is not supported."
        )
    link = type(fitted._loss.link).__name__
    scale = 2 if link == "HalfLogitLink" else 1
    base = fitted._raw_predict_init(np.zeros((1, fitted.n_features_in_), np.float32))[0]
    trees = [
        _tree(member, scale * fitted.learning_rate * member.tree_.value[:, 0], output)
        for stage in fitted.estimators_
        for output, member in enumerate(stage)
    ]
    return _Imported(with_link(assemble(trees, fitted.n_features_in_, scale * base), _LINKS[link]))


def _read_histogram_boosting(fitted: Any) -> _Imported:
    link = type(fitted._loss.link).__name__
    if link not in _LINKS or link == "HalfLogitLink":
        raise Error(f"A loss with scikit-learn's {link} is not supported in histogram boosting.")
    columns, category_values, text_categories = np.arange(fitted.n_features_in_), [], {}
    if fitted.is_categorical_ is not None:  # its trees see the categorical columns first
        columns = np.argsort(~fitted.is_categorical_, kind="stable")
        encoder = fitted._preprocessor.named_transformers_["encoder"]
        for column, values in zip(columns.tolist(), encoder.categories_, strict=False):
            values = values[values == values]  # without NaN
            if values.dtype.kind not in "biuf":
                text_categories[column], values = values.tolist(), np.arange(len(values))
            category_values.append(values.astype(np.float32))
    trees = [
        _histogram_tree(member, output, columns, category_values)
        for stage in fitted._predictors
        for output, member in enumerate(stage)
    ]
    pairs = list(zip(columns.tolist(), fitted._bin_mapper.bin_thresholds_, strict=True))
    edges = dict(pairs[len(category_values) :])
    trees, offsets = _with_float32_cuts(trees, edges, _feature_names(fitted))
    forest = assemble(trees, len(columns), fitted._baseline_prediction.ravel())
    return _Imported(with_link(forest, _LINKS[link]), text_categories, offsets)


def _with_float32_cuts(
    trees: list[TreeArrays], edges: dict[int, Array], names: list[str]
) -> tuple[list[TreeArrays], list[float]]:
    """Histogram boosting compares in float64, where scikit-learn's other trees use float32."""
    feature = np.concatenate([tree.feature for tree in trees])
    cuts = np.concatenate([tree.threshold for tree in trees])
    offsets = [0.0] * len(names)
    for column, exact in edges.items():
        on_edge = np.flatnonzero(feature == column)
        on_edge = on_edge[np.isin(cuts[on_edge], exact)]  # not a cut that singles out NaN
        exact = exact.astype(float)
        offset = offsets[column] = offset_for(names[column], cuts[on_edge], exact)
        rounded = less_offsets(exact, np.array(offset)) if offset else bin_edges(exact)
        cuts[on_edge] = rounded[np.searchsorted(exact, cuts[on_edge])]
    by_tree = np.split(cuts, np.cumsum([np.size(tree.feature) for tree in trees])[:-1])
    parts = zip(trees, by_tree, strict=True)
    return [tree._replace(threshold=part) for tree, part in parts], offsets


def _histogram_tree(
    member: Any, output: int, columns: Array, category_values: list[Array]
) -> TreeArrays:
    """Read one tree of histogram boosting.

    scikit-learn sends an unknown category the same way as a missing value. A forest sends listed
    categories left, so the children are swapped where missing values go left.
    """
    nodes = member.nodes
    categorical = (nodes["is_categorical"] > 0) & (nodes["is_leaf"] == 0)
    swapped = categorical & (nodes["missing_go_to_left"] > 0)
    categories = {}
    for node in np.flatnonzero(categorical).tolist():
        values = category_values[nodes["feature_idx"][node]]
        words = member.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4")
        goes_left = np.unpackbits(words.view(np.uint8), bitorder="little")[: len(values)] > 0
        categories[node] = values[goes_left ^ swapped[node]]
    return TreeArrays(
        feature=np.where(nodes["is_leaf"], -1, columns[nodes["feature_idx"]]),
        threshold=nodes["num_threshold"],
        left=np.where(swapped, nodes["right"], nodes["left"]),
        right=np.where(swapped, nodes["left"], nodes["right"]),
        value=nodes["value"],
        missing_left=(nodes["missing_go_to_left"] > 0) & ~categorical,
        cover=nodes["count"],
        output=output,
        categories=categories,
    )


_FAMILIES: dict[str, Callable[[Any], _Imported]] = {
    **dict.fromkeys(
        ["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"], _read_averaged_trees
    ),
    "GradientBoosting": _read_gradient_boosting,
    "HistGradientBoosting": _read_histogram_boosting,
}
_READERS = {
    family + task: read
    for family, read in _FAMILIES.items()
    for task in ("Classifier", "Regressor")
} | {"AdaBoostClassifier": _read_adaboost}
