"""Forests in C++: as one array of nodes, or as a function of `if` statements for each tree."""

from collections.abc import Iterator

import numpy as np

from mvakit.arrays import Array, Float32
from mvakit.interop.cpp.source import Source, loop, number
from mvakit.predictors.forest import Forest

_LANES = 16  # trees that descend together
_LEAST_SLOT_BITS = 8


def forest_statements(forest: Forest, source: Source) -> Iterator[str]:
    yield f"std::copy_n({source.array(forest.base)}, {forest.n_outputs}, y);"
    if not forest.n_trees:
        return
    packed = source.layout == "array" and _fits_array(forest)
    source.layouts.add("array" if packed else "branches")
    yield from (_as_array if packed else _as_branches)(forest, source)


def _slots(forest: Forest) -> tuple[Array, Array, int]:
    """Each pair of a feature and a way for NaN in use, each split's pair, and the bits for one."""
    pairs = (2 * forest.feature + forest.missing_left)[forest.feature >= 0]
    used, slot = np.unique(pairs, return_inverse=True)
    return used, slot + 1, max(len(used).bit_length(), _LEAST_SLOT_BITS)


def _fits_array(forest: Forest) -> bool:
    plain = forest.combine == "sum" and not (forest.special >= 0).any()
    return plain and np.diff(forest.starts).max() < 1 << (32 - _slots(forest)[2])


def _as_array(forest: Forest, source: Source) -> Iterator[str]:
    used, slot, bits = _slots(forest)
    split, (place, pair) = forest.feature >= 0, _likelier_first(forest)
    leaves = np.flatnonzero(~split)[np.argsort(place[~split])]
    # Not one 64-bit word a node: such constants collide in GCC's tables, and compile in minutes.
    nodes = np.zeros((len(split) + 1, 2), np.uint32)  # the last is an empty tree, to fill lanes
    nodes[place[split], 0] = (pair - place)[split] << bits | slot
    nodes[place[split], 1] = _keys(forest.threshold[split])
    nodes[np.append(place[leaves], -1), 1] = np.arange(len(leaves) + 1)
    lanes = min(_LANES, forest.n_trees)
    spare, width = (0, -forest.n_trees % lanes), forest.value.shape[1]
    roots = np.pad(forest.starts[:-1], spare, constant_values=len(split))
    values = np.pad(forest.value[leaves], [(0, 1), (0, 0)])
    outputs = np.pad(forest.output, spare) if forest.n_outputs > width else np.zeros(1, int)
    columns, ways = source.array(used // 2), source.array(used % 2 == 1)
    yield f"Word keys[{len(used) + 1}];"
    yield "keys[0] = 0;"
    if len(used):
        yield loop(len(used), f"keys[j + 1] = key_of(x[{columns}[j]], {ways}[j]);")
    tables = ", ".join(source.arrays(nodes, roots, values, outputs))
    walk = f"{source.helper('walk')}<{bits}, {forest.n_outputs}, {width}>"
    yield f"{walk}(keys, {tables}, {len(roots)}, y, std::make_index_sequence<{lanes}>{{}});"


def _keys(cuts: Float32) -> Array:
    """As `key_of` in the header. A cut at either zero passes both."""
    bits = (cuts + np.float32(0)).view(np.uint32)
    return np.where(bits >> 31, ~bits, bits | 0x80000000)


def _likelier_first(forest: Forest) -> tuple[Array, Array]:
    """The place of each node, and of its pair of children: depth first, down the likelier way."""
    split, left, right = forest.feature >= 0, forest.left, forest.right
    levels, level = [], forest.starts[:-1]
    while len(level := level[split[level]]):
        levels.append(level)
        level = np.concatenate([left[level], right[level]])
    below = np.zeros(len(split), np.int64)
    for level in reversed(levels):
        below[level] = 2 + below[left[level]] + below[right[level]]
    place = np.arange(len(split))
    pair = place + 1
    for level in levels:
        a, b = left[level], right[level]
        place[a], place[b] = pair[level], pair[level] + 1
        usual, rare = np.where(forest.cover[a] >= forest.cover[b], (a, b), (b, a))
        pair[usual] = pair[level] + 2
        pair[rare] = pair[usual] + below[usual]
    return place, pair


def _as_branches(forest: Forest, source: Source) -> Iterator[str]:
    source.helper("rarely")
    width = forest.value.shape[1]
    form = ("double" if width == 1 else "const double*") + " {}([[maybe_unused]] const float* x)"
    yield f"float v[{forest.n_inputs}];"
    yield loop(forest.n_inputs, "v[j] = static_cast<float>(x[j]);")
    calls = [
        source.function("tree", _tree(forest, tree, source), form) + "(v)"
        for tree in range(forest.n_trees)
    ]
    if forest.combine == "median":
        yield "const double values[] = {\n    " + ",\n    ".join(calls) + "};"
        weights = source.array(forest.tree_weight)
        yield f"y[0] += {source.helper('around_median')}(values, {weights});"
        return
    if width > 1:
        adding = loop(width, "to[j] += row[j];")
        yield f"const auto add = [](const double* row, double* to) {{ {adding} }};"
    for call, output in zip(calls, forest.output, strict=True):
        yield f"y[{output}] += {call};" if width == 1 else f"add({call}, y + {output});"


def _tree(forest: Forest, tree: int, source: Source) -> Iterator[str]:
    """The rarer way is inside each `if`, and the likelier one falls through."""
    first, end = forest.starts[tree : tree + 2]
    width, is_leaf = forest.value.shape[1], forest.feature[first:end] < 0
    rows = source.array(forest.value[first:end][is_leaf]) if width > 1 else ""
    offsets = (np.cumsum(is_leaf) - 1) * width
    waiting = [(first, "")]
    while waiting:
        node, indent = waiting.pop()
        if node < 0:
            yield indent + "}"
        elif is_leaf[node - first]:
            value = f"{rows} + {offsets[node - first]}" if rows else number(forest.value[node, 0])
            yield f"{indent}return {value};"
        else:
            usual, rare = forest.left[node], forest.right[node]
            if rare_is_left := forest.cover[usual] < forest.cover[rare]:
                usual, rare = rare, usual
            yield f"{indent}if (rarely({_test(forest, node, rare_is_left, source)})) {{"
            waiting += [(usual, indent), (-1, indent), (rare, indent + "  ")]


def _test(forest: Forest, node: int, left: bool, source: Source) -> str:
    """Whether the event goes left or, unless `left`, right."""
    value, missing_left = f"x[{forest.feature[node]}]", forest.missing_left[node]
    test = forest.special[node] if len(forest.special) else -1
    if test >= 0 and not forest.linear[test]:
        ends = forest.left_ranges(test)
        arguments = f"{value}, {source.array(ends)}, {ends.size}, {str(missing_left).lower()}"
        return f"{'' if left else '!'}{source.helper('within')}({arguments})"
    if test >= 0:
        terms = source.array(forest.terms_of(test))
        value = f"{source.helper('plane')}(x, {terms}, {forest.n_inputs})"
    holds = f"{value} {'>' if missing_left else '<='} {number(forest.threshold[node])}"
    return f"!({holds})" if left == missing_left else holds
