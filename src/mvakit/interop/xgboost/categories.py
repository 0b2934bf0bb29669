"""The categories of the DataFrame that an XGBoost model was trained on."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mvakit.errors import Error, listing
from mvakit.interop.categories import Categories, ask_for_categories, by_column
from mvakit.interop.options import Category, GivenCategories
from mvakit.interop.xgboost.layout import CategoriesJson, LearnerJson, ensemble_of
from mvakit.predictors.forest import Forest

_UNSIGNED_BITS = {12: 16, 14: 32, 16: 64}  # by XGBoost's number for the type of an array


def categories_of(
    learner: LearnerJson, forest: Forest, names: Sequence[str], given: GivenCategories | None
) -> Categories:
    """Those that the user gives, and those in the file, which has them only since XGBoost 3.1."""
    encodings = ensemble_of(learner).get("cats", {}).get("enc", [])
    known = {j: values for j, entry in enumerate(encodings) if (values := _decode(entry))}
    stated = by_column(given, names)
    categorical = np.unique(forest.feature[np.flatnonzero(forest.special >= 0)]).tolist()
    if unknown := [names[j] for j in categorical if j not in known and j not in stated]:
        _report_unknown(learner, unknown)
    for j in stated:
        if stated[j] is not None and j not in categorical and _types(learner)[j : j + 1] != ["c"]:
            raise Error(f"The model's feature {names[j]!r} is not categorical.")
    return {j: items for j, items in {**known, **stated}.items() if items is not None}


def _types(learner: LearnerJson) -> list[str]:
    return learner.get("feature_types") or []


def _report_unknown(learner: LearnerJson, unknown: list[str]) -> None:
    """Decide whether these features held plain codes in training, or may have come from pandas."""
    if _types(learner) and not learner.get("feature_names"):
        return  # an array, since a DataFrame would have given names
    raise ask_for_categories(
        f"The XGBoost model does not say which categories the codes of {listing(unknown)} stand "
        "for. They are lost before XGBoost 3.1, in a sliced booster, and if they are not ASCII.",
        unknown[0],
    )


def _decode(entry: CategoriesJson) -> list[Category]:
    """One column's categories. XGBoost truncates names that are not ASCII, so those give none."""
    values, offsets = entry["values"], entry.get("offsets")
    if offsets is None:
        bits = _UNSIGNED_BITS.get(entry.get("type", 0))
        # UBJSON has no such types, so large values arrive as negative ones.
        return [value % 2**bits if bits else value for value in values]
    if not values or not all(0 <= byte < 128 for byte in values):
        return []
    if sorted(offsets) != offsets or offsets[0] != 0:
        raise ValueError("the names of its categories overlap")
    return [bytes(values[start:stop]).decode() for start, stop in pairwise(offsets)]
