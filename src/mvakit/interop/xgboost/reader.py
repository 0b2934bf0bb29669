"""Turn a file of XGBoost, in any of its three formats, into a model."""

import json
import warnings
from typing import cast

import numpy as np

from mvakit import limits
from mvakit.arrays import Float64
from mvakit.errors import Error, listing
from mvakit.interop.ensembles import as_format_error, imported_model, with_link
from mvakit.interop.formats import format_of
from mvakit.interop.options import GivenCategories
from mvakit.interop.xgboost.binary import read_binary
from mvakit.interop.xgboost.categories import categories_of
from mvakit.interop.xgboost.layout import DocumentJson, LearnerJson, ensemble_of, n_outputs_of
from mvakit.interop.xgboost.stopping import n_trees_to_use
from mvakit.interop.xgboost.trees import as_float32, read_tree
from mvakit.interop.xgboost.ubjson import read_ubjson
from mvakit.model.model import Model
from mvakit.predictors.forest import Forest
from mvakit.predictors.trees.assemble import assemble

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
_NEWEST_VERSION = [3, 4]  # that the scores were compared with


def from_xgboost(
    content: bytes, best_iteration: bool | None = None, categories: GivenCategories | None = None
) -> Model:
    """A model whose score is that of the class, and the version, that wrote the file."""
    with as_format_error("XGBoost"):
        document = _read_document(content)
        learner, version = document["learner"], _version(document)
        objective = learner["objective"]["name"]
        forest = _forest(document, n_trees_to_use(learner, best_iteration))
        names = learner.get("feature_names") or [f"f{j}" for j in range(forest.n_features)]
        sorts = objective == "reg:quantileerror" and forest.n_outputs > 1 and version >= [3, 4]
        if version[:2] > _NEWEST_VERSION:
            warnings.warn(
                f"The model is from XGBoost {version[0]}.{version[1]}, which is newer than this "
                "mvakit knows. Compare the scores of a few events with XGBoost's.",
                stacklevel=2,
            )
        return imported_model(
            with_link(forest, "sort" if sorts else _LINKS[objective]),
            names,
            categories_of(learner, forest, names, categories),
            ("0", "1") if objective.startswith("binary") and forest.n_outputs == 1 else (),
            missing=_missing_marks(learner),
            source="XGBoost",
            method=objective,
        )


def margins_of(text: bytes) -> Forest:
    """The forest without its link function, like `Booster.predict(output_margin=True)`."""
    return _forest(_read_document(text))


def _read_document(content: bytes) -> DocumentJson:
    document = _parse(content)
    learner = document["learner"]
    booster, objective = learner["gradient_booster"]["name"], learner["objective"]["name"]
    if booster not in ("gbtree", "dart"):
        raise Error(f"XGBoost's booster {booster[:60]!r} is not supported, only gbtree and dart.")
    if objective not in _LINKS:
        raise Error(
            f"XGBoost's objective {objective[:60]!r} is not supported, only "
            f"{listing(_LINKS, len(_LINKS))}."
        )
    return document


def _parse(content: bytes) -> DocumentJson:
    match format_of(content):
        case "xgboost binary":
            return read_binary(content)
        case "xgboost ubjson":
            return cast(DocumentJson, read_ubjson(content))
    return json.loads(content)


def _version(document: DocumentJson) -> list[int]:
    """XGBoost's version, which is 0.0 for all before 1.0. Converters may leave it out."""
    return document.get("version", [2, 0])


def _forest(document: DocumentJson, n_trees: int | None = None) -> Forest:
    learner = document["learner"]
    ensemble, n_outputs = ensemble_of(learner), n_outputs_of(learner)
    n_features = int(learner["learner_model_param"]["num_feature"])
    limits.CLASSES.check(n_outputs, "The model")
    limits.FEATURES.check(n_features, "The model")
    if int(ensemble["gbtree_model_param"]["num_trees"]) != len(ensemble["trees"]):
        raise ValueError("it does not hold the number of trees that it declares")
    weights = learner["gradient_booster"].get("weight_drop") or ensemble.get("weight_drop")
    members = zip(
        ensemble["trees"],
        ensemble["tree_info"],
        weights or [1] * len(ensemble["trees"]),
        strict=True,
    )
    trees = [read_tree(tree, int(output), weight, n_outputs) for tree, output, weight in members]
    base = np.broadcast_to(_base_margin(document), n_outputs)
    return assemble(trees[:n_trees], n_features, base, intervals=True)


def _base_margin(document: DocumentJson) -> Float64:
    """The base score as a margin. It is written as "0.2", "[0.2]" or one value per output."""
    learner, version = document["learner"], _version(document)
    text, objective = learner["learner_model_param"]["base_score"], learner["objective"]["name"]
    score = as_float32([float(number) for number in text.strip("[]").split(",")])
    if version < [1]:
        return score  # these versions saved the margin itself
    if objective == "binary:logitraw" and version == [1, 3]:
        raise Error(
            "XGBoost 1.3.1 changed what base_score means for binary:logitraw, and this binary file "
            "may be from before or after. Save it as JSON, in the version that wrote it."
        )
    if _LINKS[objective] == "sigmoid" or (objective == "binary:logitraw" and version < [1, 3, 1]):
        return np.log(score / (1 - score))
    return np.log(score) if _LINKS[objective] == "exp" else score


def _missing_marks(learner: LearnerJson) -> tuple[float, ...]:
    """The `missing` of an `XGBClassifier` or `XGBRegressor`, which only XGBoost 1 saves."""
    mark = json.loads(learner.get("attributes", {}).get("scikit_learn", "{}")).get("missing")
    return (float(mark),) if mark is not None and np.isfinite(mark) else ()
