"""A Hoeffding tree as a model file keeps it, so that it can go on learning."""

import numpy as np

from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.methods.hoeffding import growth
from mvakit.methods.hoeffding.adapting import n_test_sums
from mvakit.methods.hoeffding.adaptive import AdaptiveTree
from mvakit.methods.hoeffding.growth import EDGE_BLOCK
from mvakit.methods.hoeffding.stream import StreamingTree
from mvakit.model.contents import TreeGrowth


def growth_of(stream: StreamingTree, options: dict[str, object]) -> TreeGrowth:
    """Only sums are kept: events that still wait are first added to a copy of the tree."""
    stream = stream.settled()
    tree, n_nodes = stream.tree, stream.tree.n_nodes[0]
    assert stream.edges is not None
    tree = tree._replace(
        histograms=tree.histograms[: (n_nodes + 1) // 2].copy(),
        queued_weights=tree.queued_weights.copy(),
    )
    for slot in range(len(tree.histograms)):
        growth.flush_queue(tree, slot)
    return TreeGrowth(
        options,
        stream.edges,
        nodes=tree.nodes[:n_nodes].copy(),
        totals=tree.totals[:n_nodes].copy(),
        tests=tree.tests[:n_nodes].copy(),
        histograms=tree.histograms,
        gains=tree.gains.copy(),
        mix=stream.class_mix(),
        terms=np.concatenate([tree.shared[None], tree.terms[: len(tree.histograms)]]),
    )


def restore(stream: AdaptiveTree, saved: TreeGrowth) -> None:
    """Put a saved tree into a new stream, which has the same options."""
    if not _is_sound(saved, stream):
        raise Error("The model's record of its tree's growth is damaged. Copy or save it again.")
    stream.make_room(n_leaves := len(saved.histograms))
    tree, n_nodes = stream.tree, len(saved.nodes)
    tree.n_nodes[0], tree.histograms[:n_leaves] = n_nodes, saved.histograms
    tree.nodes[:n_nodes], tree.totals[:n_nodes] = saved.nodes, saved.totals
    tree.tests[:n_nodes], tree.gains[:] = saved.tests, saved.gains
    stream.edges, stream.weight_unit = saved.edges.copy(), 1.0
    stream.class_totals, stream.classes_seen = saved.mix.copy(), saved.mix > 0
    if saved.terms.size:
        tree.shared[:], tree.terms[:n_leaves] = saved.terms[0], saved.terms[1:]
    else:
        stream.start_tracking()


def _is_sound(saved: TreeGrowth, stream: StreamingTree) -> bool:
    """Whether the kernels can follow every index."""
    n_sums, _, n_features = histogram_shape = stream.tree.histograms.shape[1:]
    n_leaves = len(saved.histograms)
    n_nodes = 2 * n_leaves - 1
    shapes: list[tuple[Array, tuple[int, ...]]] = [
        (saved.edges, (n_features, stream.n_bins + -stream.n_bins % EDGE_BLOCK)),
        (saved.nodes, (n_nodes, stream.tree.nodes.shape[1])),
        (saved.totals, (n_nodes, n_sums)),
        (saved.tests, (n_nodes, n_test_sums(n_sums - 1))),
        (saved.histograms, (n_leaves, *histogram_shape)),
        (saved.gains, (n_features,)),
        (saved.mix, (n_sums - 1,)),
    ]
    if saved.terms.size:
        shapes.append((saved.terms, (n_leaves + 1, *stream.tree.shared.shape)))
    if n_leaves > stream.max_leaves or any(array.shape != shape for array, shape in shapes):
        return False
    feature, split_bin, left, missing_left, slot, depth = saved.nodes.T[:6]
    splits = np.flatnonzero(left)
    return bool(
        (saved.nodes >= 0).all()
        and (feature < n_features).all()
        and (split_bin < stream.n_bins).all()
        and (missing_left < 2).all()
        and (depth <= stream.params.max_depth).all()
        and (left[splits] > splits).all()
        and np.array_equal(np.sort(left[splits]), np.arange(1, n_nodes, 2))
        and np.array_equal(np.sort(slot[left == 0]), np.arange(n_leaves))
        and (saved.edges[:, stream.n_bins - 1 :] == np.inf).all()
        and (saved.edges[:, :-1] <= saved.edges[:, 1:]).all()
    )
