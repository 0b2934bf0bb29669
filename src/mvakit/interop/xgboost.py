"""XGBoost's JSON models, read without XGBoost."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Float64
from mvakit.errors import Error, listing
from mvakit.interop.ensembles import foreign_model, linked, reading, whole_number_ranges
from mvakit.model.model import Model
from mvakit.predictors.forest import Forest
from mvakit.predictors.trees.assemble import Tree, assemble, below

_LINKS = {
    "binary:logistic": "sigmoid",
    "binary:logitraw": None,
    "multi:softprob": "softmax",
    "multi:softmax": "argmax",
    "reg:squarederror": None,
    "reg:linear": None,
    "reg:squaredlogerror": None,
    "reg:pseudohubererror": None,
    "reg:absoluteerror": None,
    "reg:quantileerror": None,
    "reg:logistic": "sigmoid",
    "reg:gamma": "exp",
    "reg:tweedie": "exp",
    "count:poisson": "exp",
}


def from_xgboost(text: bytes) -> Model:
    """A model whose score is that of `Booster.predict`."""
    with reading("XGBoost"):
        learner = _learner(text)
        objective = learner["objective"]["name"]
        forest = _forest(learner)
        return foreign_model(
            linked(forest, _LINKS[objective]),
            learner.get("feature_names") or [f"f{j}" for j in range(forest.n_features)],
            _category_names(_boosted(learner).get("cats", {})),
            ("0", "1") if objective.startswith("binary") and forest.n_outputs == 1 else (),
            source="XGBoost",
            method=objective,
        )


def margins_of(text: bytes) -> Forest:
    """The trees alone: what `Booster.predict` gives with `output_margin`."""
    return _forest(_learner(text))


def _learner(text: bytes) -> dict[str, Any]:
    if text.startswith(b"{L"):
        raise Error("This XGBoost model is in the binary format. Save it with a name in .json.")
    learner: dict[str, Any] = json.loads(text)["learner"]
    booster, objective = learner["gradient_booster"]["name"], learner["objective"]["name"]
    if booster not in ("gbtree", "dart"):
        raise Error(f"XGBoost's booster {booster[:60]!r} is not supported, only gbtree and dart.")
    if objective not in _LINKS:
        raise Error(
            f"XGBoost's objective {objective[:60]!r} is not supported, only "
            f"{listing(_LINKS, len(_LINKS))}."
        )
    return learner


def _boosted(learner: dict[str, Any]) -> dict[str, Any]:
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def _forest(learner: dict[str, Any]) -> Forest:
    sizes, model = learner["learner_model_param"], _boosted(learner)
    n_outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)), 1)
    limits.CLASSES.check(n_outputs, "The model")
    limits.FEATURES.check(int(sizes["num_feature"]), "The model")
    if int(model["gbtree_model_param"]["num_trees"]) != len(model["trees"]):
        raise ValueError("it does not hold the number of trees that it declares")
    weights = learner["gradient_booster"].get("weight_drop") or model.get("weight_drop")
    members = zip(
        model["trees"], model["tree_info"], weights or [1] * len(model["trees"]), strict=True
    )
    trees = [_tree(tree, int(output), weight, n_outputs) for tree, output, weight in members]
    base = np.broadcast_to(_base(sizes["base_score"], learner["objective"]["name"]), n_outputs)
    return assemble(trees, int(sizes["num_feature"]), base, intervals=True)


def _base(text: str, objective: str) -> Float64:
    """It is written as "0.2", as "[0.2]", or with one value an output."""
    score = _float32([float(number) for number in text.strip("[]").split(",")])
    if _LINKS[objective] == "sigmoid":
        return np.log(score / (1 - score))
    return np.log(score) if _LINKS[objective] == "exp" else score


def _tree(tree: dict[str, Any], output: int, weight: float, n_outputs: int) -> Tree:
    left, right = (np.array(tree[side], np.int64) for side in ("left_children", "right_children"))
    leaf = left == -1
    feature = np.array(tree["split_indices"], np.int64)
    if (feature[~leaf] < 0).any():
        raise ValueError("a feature's number is negative")
    # XGBoost sends the listed categories right, where a forest sends them left.
    swapped = np.zeros(len(left), bool)
    swapped[list(categories := _categories(tree))] = True
    if (swapped != np.array(tree.get("split_type") or 0, bool))[~leaf].any():
        raise ValueError("a categorical split has no categories")
    return Tree(
        feature=np.where(leaf, -1, feature),
        threshold=below(_float32(tree["split_conditions"])),
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        value=_leaf_values(tree, leaf, right, n_outputs) * _float32(weight),
        missing_left=np.array(tree["default_left"], bool) ^ swapped,
        cover=tree.get("sum_hessian", 1.0),
        output=output,
        categories=categories,
    )


def _leaf_values(tree: dict[str, Any], leaf: Array, right: Array, n_outputs: int) -> Float64:
    if int(tree["tree_param"].get("size_leaf_vector", 1)) <= 1:
        return np.where(leaf, _float32(tree["split_conditions"]), 0)
    if "leaf_weights" not in tree:
        return _float32(tree["base_weights"]).reshape(len(leaf), n_outputs)
    rows = _float32(tree["leaf_weights"]).reshape(-1, n_outputs)
    return rows[np.where(leaf, right, 0)]  # a leaf's right child is its row


def _categories(tree: dict[str, Any]) -> dict[int, Array]:
    codes = np.array(tree.get("categories", ()), np.int64)
    nodes, starts, sizes = (tree.get(f"categories_{k}", ()) for k in ("nodes", "segments", "sizes"))
    if sum(sizes) != len(codes) or min([0, *nodes, *starts, *sizes]) < 0:
        raise ValueError("its categories do not add up")
    return {
        node: whole_number_ranges(codes[start : start + size])
        for node, start, size in zip(nodes, starts, sizes, strict=True)
    }


def _category_names(cats: dict[str, Any]) -> dict[int, list[Any]]:
    """The categories of the DataFrame that it was trained on.

    XGBoost cuts short names that are not ASCII, so such a feature takes their numbers instead.
    """
    names = {}
    for column, entry in enumerate(cats.get("enc", ())):
        values, offsets = entry["values"], entry.get("offsets")
        if values and offsets is None:
            names[column] = values
        elif values and all(0 <= byte < 128 for byte in values):
            if sorted(offsets) != offsets or offsets[0] != 0:
                raise ValueError("the names of its categories overlap")
            names[column] = [
                bytes(values[start:stop]).decode() for start, stop in pairwise(offsets)
            ]
    return names


def _float32(numbers: Any) -> Float64:
    """The float32 values that these decimals stand for."""
    return np.array(numbers, np.float32).astype(np.float64)
