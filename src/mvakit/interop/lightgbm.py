"""LightGBM's text models, read without LightGBM."""

import json
import re

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error, listing
from mvakit.interop.categories import Categories, ColumnEvidence, by_column, label, place_lists
from mvakit.interop.ensembles import as_format_error, imported_model, ranges_of_codes, with_link
from mvakit.interop.options import GivenCategories
from mvakit.interop.thresholds import between_values, less_offsets, offset_for
from mvakit.model.model import Model
from mvakit.predictors.forest import Forest
from mvakit.predictors.trees.assemble import TreeArrays, assemble, at_most, below

_LINKS = {
    "binary": "sigmoid",
    "cross_entropy": "sigmoid",
    "multiclass": "softmax",
    "multiclassova": "sigmoid",
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"]),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
}
_ZERO = np.float32(1e-35)  # LightGBM reads any value up to this size as 0
# The two lowest bits of `decision_type`. The next two bits say which values count as missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING = 0, 1


def from_lightgbm(text: bytes, categories: GivenCategories | None = None) -> Model:
    """A model whose score is that of `Booster.predict`."""
    with as_format_error("LightGBM"):
        lines = b"\n".join(line.rstrip() for line in text.splitlines()).decode()
        body, end, footer = lines.partition("\nend of trees")
        if not end:
            raise ValueError("it stops before the end of its trees")
        header, *blocks = map(_key_values, body.split("\nTree="))
        objective, scale = _objective(header)
        n_outputs, names = int(header["num_tree_per_iteration"]), header["feature_names"].split(" ")
        limits.CLASSES.check(n_outputs, "The model")
        limits.FEATURES.check(len(names), "The model")
        declared = len(header["tree_sizes"].split()) if "tree_sizes" in header else len(blocks)
        if len(blocks) != declared or len(blocks) % n_outputs:
            raise ValueError("it does not hold the number of trees that it declares")
        if "average_output" in header:
            scale /= len(blocks) // n_outputs
        offsets = _offsets(header, blocks)
        trees = [_tree(block, k % n_outputs, scale, offsets) for k, block in enumerate(blocks)]
        n_features = int(header["max_feature_idx"]) + 1
        forest = assemble(trees, n_features, np.zeros(n_outputs), intervals=True)
        return imported_model(
            with_link(forest, _LINKS[objective]),
            names,
            _category_names(header, footer, forest, categories),
            ("0", "1") if objective == "binary" else (),
            offsets=offsets.tolist(),
            source="LightGBM",
            method=objective,
        )


def _key_values(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _objective(header: dict[str, str]) -> tuple[str, float]:
    """The objective's name, and the factor that multiplies the sum of the trees."""
    name, *words = header.get("objective", "custom").split()
    options = dict(word.partition(":")[::2] for word in words)
    if name not in _LINKS:
        raise Error(
            f"LightGBM's objective {name[:60]!r} is not supported, only "
            f"{listing(_LINKS, len(_LINKS))}."
        )
    if unknown := sorted(options.keys() - {"sigmoid", "num_class"}):
        raise Error(f"The option {unknown[0][:60]!r} of LightGBM's objective is not supported.")
    return name, float(options.get("sigmoid", 1))


def _tree(block: dict[str, str], output: int, scale: float, offsets: Float64) -> TreeArrays:
    """Read one tree. LightGBM numbers splits and leaves separately; here leaves follow splits."""
    if block.get("is_linear", "0") != "0":
        raise Error("LightGBM's linear_tree is not supported: its leaves are not constants.")
    value = _numbers(block, "leaf_value", float) * scale
    feature, decision = _numbers(block, "split_feature"), _numbers(block, "decision_type")
    threshold = _numbers(block, "threshold", float)
    left, right = _numbers(block, "left_child"), _numbers(block, "right_child")
    n_splits = int(block["num_leaves"]) - 1
    sizes = {len(value) - 1, *map(len, (feature, decision, threshold, left, right))}
    if sizes != {n_splits} or (feature < 0).any() or (np.maximum(left, right) >= n_splits).any():
        raise ValueError("a tree's entries do not fit its number of leaves")
    categorical, missing_type = decision & _CATEGORICAL > 0, decision >> 2 & 3
    default_left = np.where(
        missing_type == _NOTHING_MISSING, threshold >= 0, decision & _DEFAULT_LEFT > 0
    )
    cut = between_values(threshold)
    cut = np.where(threshold < 0, np.minimum(cut, below(-_ZERO)), np.maximum(cut, _ZERO))
    if (shifted := offsets[feature] != 0).any():
        cut[shifted] = less_offsets(threshold[shifted], offsets[feature][shifted])
    left_ranges = _categorical_splits(block, np.flatnonzero(categorical), threshold)
    zero_goes_other_way = (
        ~categorical & (missing_type == _ZERO_MISSING) & (default_left != (threshold >= 0))
    )
    for node in np.flatnonzero(zero_goes_other_way).tolist():
        left_ranges[node] = _ranges_around_zero(at_most(cut[node]))
    counts = np.r_[_numbers(block, "internal_count", float), _numbers(block, "leaf_count", float)]
    leaf_padding = np.full(len(value), -1)
    return TreeArrays(
        feature=np.r_[feature, leaf_padding],
        threshold=np.r_[cut, leaf_padding],
        left=np.r_[np.where(left < 0, n_splits + ~left, left), leaf_padding],
        right=np.r_[np.where(right < 0, n_splits + ~right, right), leaf_padding],
        value=np.r_[np.zeros(n_splits), value],
        missing_left=np.r_[default_left & ~categorical, leaf_padding],
        cover=counts if len(counts) == n_splits + len(value) else 1.0,
        output=output,
        categories=left_ranges,
    )


def _offsets(header: dict[str, str], blocks: list[dict[str, str]]) -> Float64:
    feature, decision, cuts = (
        np.concatenate([np.empty(0, kind), *(_numbers(block, key, kind) for block in blocks)])
        for key, kind in (("split_feature", int), ("decision_type", int), ("threshold", float))
    )
    names, infos = header["feature_names"].split(" "), header.get("feature_infos", "").split()
    offsets, order = np.zeros(len(names)), np.argsort(feature)
    order = order[decision[order] & _CATEGORICAL == 0]
    for nodes in np.split(order, np.flatnonzero(np.diff(feature[order])) + 1) if len(order) else ():
        j = feature[nodes[0]]
        has_range = j < len(infos) and infos[j].startswith("[")
        ends = np.array(infos[j].strip("[]").split(":") if has_range else [], float)
        needs_zero = (decision[nodes] >> 2 & 3 == _ZERO_MISSING).any()
        offsets[j] = offset_for(names[j], cuts[nodes], ends, may_shift=not needs_zero)
    return offsets


def _numbers(block: dict[str, str], key: str, kind: type = np.int64) -> Array:
    return np.array(block.get(key, "").split(), kind)


def _ranges_around_zero(cut: Float32) -> Array:
    """The ranges that go left when zero counts as missing and goes against the cut."""
    if cut < 0:
        return np.array([-np.inf, cut, -_ZERO, _ZERO])
    above = [np.nextafter(_ZERO, np.inf), cut] if cut > _ZERO else []
    return np.array([-np.inf, below(-_ZERO), *above])


def _categorical_splits(block: dict[str, str], nodes: Array, threshold: Array) -> dict[int, Array]:
    """For each of `nodes`, the ranges that go left. Its `threshold` is the index of a bitset."""
    words, bounds = _numbers(block, "cat_threshold", np.uint32), _numbers(block, "cat_boundaries")
    set_indices = threshold[nodes].astype(np.int64)
    if (
        len(set(set_indices)) != len(set_indices)
        or (set_indices < 0).any()
        or (np.diff(bounds, prepend=0) < 0).any()
    ):
        raise ValueError("its sets of categories overlap")
    left_ranges = {}
    for node, index in zip(nodes, set_indices, strict=True):
        bitset = words[bounds[index] : bounds[index + 1]].astype("<u4").view(np.uint8)
        ranges = ranges_of_codes(np.flatnonzero(np.unpackbits(bitset, bitorder="little")))
        ranges[ranges == 0] = -below(1.0)  # values are rounded towards zero
        left_ranges[node] = ranges
    return left_ranges


def _category_names(
    header: dict[str, str], footer: str, forest: Forest, given: GivenCategories | None
) -> Categories:
    """For each column, the categories of the DataFrame that the model was trained on."""
    names = header["feature_names"].split(" ")
    lists = json.loads(footer.partition("\npandas_categorical:")[2].strip() or "null") or []
    if given is None:
        return place_lists(lists, _evidence(header, footer, forest) if lists else [], names)
    stated = {j: values for j, values in sorted(by_column(given, names).items()) if values}
    found, saved = ([list(map(label, values)) for values in x] for x in (stated.values(), lists))
    if stated and lists and found != saved:
        raise Error(
            "`categories` must name every pandas Categorical that the model was trained on. In "
            f"the order of the columns, their categories are {str(lists)[:500]}."
        )
    return stated


def _evidence(header: dict[str, str], footer: str, forest: Forest) -> list[ColumnEvidence]:
    """Read `feature_infos`: "none" for a constant, "[low:high]" for a number, or else codes."""
    listed = re.search(r"\n\[categorical_feature: ([\d,]+)\]", footer)
    declared = set(map(int, listed[1].split(","))) if listed else set()
    cuts = forest.threshold.astype(np.float64)
    # Cuts between codes lie at halves. A cut at infinity singles out missing values.
    off_grid = set(
        forest.feature[(abs(cuts) < 2**24) & (abs(2 * cuts - (2 * cuts).round()) > 0.01)]
    )
    columns = []
    for j, info in enumerate(header["feature_infos"].split()):
        if info == "none":
            columns.append(ColumnEvidence(j in declared, -1))
        elif not info.startswith("["):
            columns.append(ColumnEvidence(True, max(map(int, info.split(":")))))
        else:
            low, high = map(float, info.strip("[]").split(":"))
            are_codes = low >= 0 and low.is_integer() and high.is_integer() and j not in off_grid
            columns.append(ColumnEvidence(False, high if are_codes else np.inf))
    return columns
