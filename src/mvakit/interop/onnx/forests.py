"""Forests as ONNX's TreeEnsembleRegressor."""

import numpy as np
from onnx import numpy_helper

from mvakit.arrays import Array, Float64
from mvakit.interop.onnx.builder import GraphBuilder
from mvakit.predictors.forest import Forest

NodeAttributes = dict[str, Array]  # the operator's `nodes_*` attributes, without that prefix


def add_forest(forest: Forest, x: str, g: GraphBuilder) -> str:
    """Add the operators that score a forest.

    TreeEnsembleRegressor sums in float64 but returns float32. Where that is too coarse, it is used
    only to find the leaves, whose values are then gathered and added in the order of the trees.
    """
    if not forest.n_trees:
        return g.repeat_for_events(x, forest.base)
    node_tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.starts))
    nodes, x = _node_attributes(forest, node_tree, g.round_to_float32(x), g)
    leaves = np.flatnonzero(forest.feature < 0)
    leaf_tree, width = node_tree[leaves], forest.value.shape[1]
    leaf_ids = leaves - forest.starts[leaf_tree]
    targets = forest.output[leaf_tree, None] + np.arange(width)
    # ONNX Runtime leaves out the base of an output to which no tree adds.
    all_have_trees = len(np.unique(targets)) == forest.n_outputs
    if all_have_trees and not g.exact_sums and forest.combine == "sum":
        leaf_attributes = (
            leaf_tree.repeat(width),
            leaf_ids.repeat(width),
            targets,
            forest.value[leaves],
        )
        return g.cast(_add_tree_ensemble(nodes, *leaf_attributes, forest.base, x, g))
    reached = _add_tree_ensemble(
        nodes, leaf_tree, leaf_ids, leaf_tree, leaf_ids, np.zeros(forest.n_trees), x, g
    )
    index = g("Add", g.cast(reached, np.int64), forest.starts[:-1].astype(np.int64))
    values = np.zeros((len(node_tree), forest.n_outputs))
    values[leaves[:, None], forest.output[leaf_tree, None] + np.arange(width)] = forest.value[
        leaves
    ]
    if forest.combine == "median":
        return g(
            "Add", _mean_around_median(g("Gather", values[:, 0], index), forest, g), forest.base
        )
    values[: forest.starts[1]] += forest.base
    return g("Gather", g("CumSum", g("Gather", values, index), 1), -1, axis=1)


def _add_tree_ensemble(
    nodes: NodeAttributes,
    trees: Array,
    leaves: Array,
    targets: Array,
    weights: Array,
    base: Float64,
    x: str,
    g: GraphBuilder,
) -> str:
    order = np.argsort(nodes["treeids"], kind="stable")
    lists = {f"nodes_{name}": column[order].tolist() for name, column in nodes.items()}
    return g(
        "TreeEnsembleRegressor",
        x,
        domain="ai.onnx.ml",
        n_targets=len(base),
        nodes_values_as_tensor=numpy_helper.from_array(np.array(lists.pop("nodes_values"), float)),
        target_treeids=trees.tolist(),
        target_nodeids=leaves.tolist(),
        target_ids=targets.ravel().tolist(),
        target_weights_as_tensor=numpy_helper.from_array(weights.ravel().astype(float)),
        base_values_as_tensor=numpy_helper.from_array(base),
        **lists,
    )


def _node_attributes(
    forest: Forest, tree: Array, x: str, g: GraphBuilder
) -> tuple[NodeAttributes, str]:
    """The attributes of the nodes, and x with extra columns for linear and categorical splits."""
    split, first = forest.feature >= 0, forest.starts[tree]
    nodes = {
        "treeids": tree,
        "nodeids": np.arange(len(tree)) - first,
        "featureids": np.maximum(forest.feature, 0),
        "modes": np.array([b"LEAF", b"BRANCH_LEQ"], object)[split.astype(int)],
        "values": np.where(split, forest.threshold, 0).astype(float),
        "truenodeids": np.where(split, forest.left - first, 0),
        "falsenodeids": np.where(split, forest.right - first, 0),
        "missing_value_tracks_true": (forest.missing_left & split).astype(int),
    }
    special = np.flatnonzero(forest.special >= 0)
    special = special[split[special]]
    if not len(special):
        return nodes, x
    linear, columns, width = forest.linear[forest.special[special]], [x], forest.n_inputs
    if len(linear_nodes := special[linear]):
        terms = np.array([forest.terms_of(test) for test in forest.special[linear_nodes]]).T
        columns.append(g("Add", g("MatMul", x, terms[:-1]), terms[-1]))
        nodes["featureids"][linear_nodes] = width + np.arange(len(linear_nodes))
        width += len(linear_nodes)
    categorical_nodes = special[~linear]
    for column, feature in enumerate(np.unique(forest.feature[categorical_nodes]), width):
        chosen = categorical_nodes[forest.feature[categorical_nodes] == feature]
        nodes, edges = _expand_categorical_splits(forest, nodes, chosen, column)
        value = g.columns(x, [feature])
        bin_index = g.cast(g.binary_search(value, edges, 0, len(edges) - 1))
        columns.append(g("Where", g.is_nan(value), float(len(edges)), bin_index))
    return nodes, g("Concat", *columns, axis=1)


def _expand_categorical_splits(
    forest: Forest, nodes: NodeAttributes, chosen: Array, column: int
) -> tuple[NodeAttributes, Array]:
    """Turn the categorical splits `chosen`, all on one feature, into chains of equality tests.

    Returns the new attributes and a set of bin edges. The caller must fill input `column` with the
    index of the feature's bin, and with `len(edges)` for NaN.
    """
    ranges = [forest.left_ranges(test) for test in forest.special[chosen]]
    ranges = [np.column_stack([ends[:, 0], np.nextafter(ends[:, 1], np.inf)]) for ends in ranges]
    edges = np.unique(np.concatenate([[-np.inf], *map(np.ravel, ranges)]))
    next_id, pieces = np.bincount(nodes["treeids"]), [nodes]
    for node, ends in zip(chosen, ranges, strict=True):
        inside = np.searchsorted(ends.ravel(), edges, "right") % 2 == 1
        inside[-1] |= np.isposinf(ends[:, 1]).any()
        left_bins = np.flatnonzero([*inside, forest.missing_left[node]]).tolist() or [-1]
        tests = {name: values[[node] * len(left_bins)] for name, values in nodes.items()}
        tree = nodes["treeids"][node]
        tests["nodeids"][1:] = tests["falsenodeids"][:-1] = next_id[tree] + np.arange(
            len(left_bins) - 1
        )
        next_id[tree] += len(left_bins) - 1
        tests["modes"][:] = b"BRANCH_EQ"
        tests["values"][:], tests["featureids"][:] = left_bins, column
        tests["missing_value_tracks_true"][:] = 0
        for name, values in tests.items():
            nodes[name][node] = values[0]
        pieces.append({name: values[1:] for name, values in tests.items()})
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in nodes}, edges


def _mean_around_median(values: str, forest: Forest, g: GraphBuilder) -> str:
    """AdaBoostR2's output: the mean of the trees within n_trees // 6 of the weighted median."""
    count, axis = forest.n_trees, np.array([1])
    ordered = g("TopK", values, np.array([count]), largest=0)
    g.nodes[-1].output.append(order := g.name("order"))
    running = g("CumSum", g("Gather", forest.tree_weight, order), 1)
    past_half = g("Greater", running, g("Mul", g.columns(running, [count - 1]), 0.5))
    middle = g("ArgMax", g.cast(past_half, np.int32), axis=1)
    near = g.cast(g("LessOrEqual", g("Abs", g("Sub", np.arange(count), middle)), count // 6))
    return g("Div", g("ReduceSum", g("Mul", near, ordered), axis), g("ReduceSum", near, axis))
