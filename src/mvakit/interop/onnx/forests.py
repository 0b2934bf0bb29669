"""Forests as ONNX's TreeEnsembleRegressor."""

import numpy as np
from onnx import numpy_helper

from mvakit.arrays import Array, Float64
from mvakit.interop.onnx.builder import Builder
from mvakit.predictors.forest import Forest

Nodes = dict[str, Array]


def forest_value(forest: Forest, x: str, g: Builder) -> str:
    """The operator sums in float64 but returns float32. Where that is too coarse, it only finds
    the leaves, whose values are then gathered and added in the order of the trees."""
    if not forest.n_trees:
        return g.rows_of(x, forest.base)
    tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.starts))
    nodes, x = _nodes(forest, tree, g.single(x), g)
    leaves = np.flatnonzero(forest.feature < 0)
    owner, width = tree[leaves], forest.value.shape[1]
    places = leaves - forest.starts[owner]
    if not g.exact_sums and forest.combine == "sum":
        targets = forest.output[owner, None] + np.arange(width)
        adds = owner.repeat(width), places.repeat(width), targets, forest.value[leaves]
        return g.cast(_ensemble(nodes, *adds, forest.base, x, g))
    found = _ensemble(nodes, owner, places, owner, places, np.zeros(forest.n_trees), x, g)
    index = g("Add", g.cast(found, np.int64), forest.starts[:-1].astype(np.int64))
    values = np.zeros((len(tree), forest.n_outputs))
    values[leaves[:, None], forest.output[owner, None] + np.arange(width)] = forest.value[leaves]
    if forest.combine == "median":
        return g("Add", _around_median(g("Gather", values[:, 0], index), forest, g), forest.base)
    values[: forest.starts[1]] += forest.base
    return g("Gather", g("CumSum", g("Gather", values, index), 1), -1, axis=1)


def _ensemble(
    nodes: Nodes,
    trees: Array,
    leaves: Array,
    targets: Array,
    weights: Array,
    base: Float64,
    x: str,
    g: Builder,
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


def _nodes(forest: Forest, tree: Array, x: str, g: Builder) -> tuple[Nodes, str]:
    """The nodes' attributes, and the inputs with the columns that special splits test."""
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
    if not len(special := special[split[special]]):
        return nodes, x
    linear, columns, width = forest.linear[forest.special[special]], [x], forest.n_inputs
    if len(planes := special[linear]):
        terms = np.array([forest.terms_of(test) for test in forest.special[planes]]).T
        columns.append(g("Add", g("MatMul", x, terms[:-1]), terms[-1]))
        nodes["featureids"][planes] = np.arange(width, width := width + len(planes))
    sets = special[~linear]
    for column, feature in enumerate(np.unique(forest.feature[sets]), width):
        chosen = sets[forest.feature[sets] == feature]
        nodes, edges = _test_cells(forest, nodes, chosen, column)
        value = g.columns(x, [feature])
        cell = g.cast(g.last_at_most(value, edges, 0, len(edges) - 1))
        columns.append(g("Where", g.is_nan(value), float(len(edges)), cell))
    return nodes, g("Concat", *columns, axis=1)


def _test_cells(forest: Forest, nodes: Nodes, chosen: Array, column: int) -> tuple[Nodes, Array]:
    """Turn categorical splits on one feature into chains of tests for equality.

    `column` is to hold the number of the cell between the returned edges, and NaN is one more.
    """
    ranges = [forest.left_ranges(test) for test in forest.special[chosen]]
    ranges = [np.column_stack([ends[:, 0], np.nextafter(ends[:, 1], np.inf)]) for ends in ranges]
    edges = np.unique(np.concatenate([[-np.inf], *map(np.ravel, ranges)]))
    free, pieces = np.bincount(nodes["treeids"]), [nodes]
    for node, ends in zip(chosen, ranges, strict=True):
        inside = np.searchsorted(ends.ravel(), edges, "right") % 2 == 1
        inside[-1] |= np.isposinf(ends[:, 1]).any()
        cells = np.flatnonzero([*inside, forest.missing_left[node]]).tolist() or [-1]
        links = {name: values[[node] * len(cells)] for name, values in nodes.items()}
        tree = nodes["treeids"][node]
        links["nodeids"][1:] = links["falsenodeids"][:-1] = free[tree] + np.arange(len(cells) - 1)
        free[tree] += len(cells) - 1
        links["modes"][:] = b"BRANCH_EQ"
        links["values"][:], links["featureids"][:] = cells, column
        links["missing_value_tracks_true"][:] = 0
        for name, values in links.items():
            nodes[name][node] = values[0]
        pieces.append({name: values[1:] for name, values in links.items()})
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in nodes}, edges


def _around_median(values: str, forest: Forest, g: Builder) -> str:
    count, along = forest.n_trees, np.array([1])
    ordered = g("TopK", values, np.array([count]), largest=0)
    g.nodes[-1].output.append(order := g.name("order"))
    running = g("CumSum", g("Gather", forest.tree_weight, order), 1)
    past_half = g("Greater", running, g("Mul", g.columns(running, [count - 1]), 0.5))
    middle = g("ArgMax", g.cast(past_half, np.int32), axis=1)
    near = g.cast(g("LessOrEqual", g("Abs", g("Sub", np.arange(count), middle)), count // 6))
    return g("Div", g("ReduceSum", g("Mul", near, ordered), along), g("ReduceSum", near, along))
