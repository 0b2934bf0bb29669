"""The integer core of a fixed-point model, in the two forms from which circuits are built."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Int64
from mvakit.predictors.binarised import Binarised
from mvakit.predictors.fixed_point import IntegerLayer, IntegerNetwork
from mvakit.predictors.forest import Forest

Core = IntegerNetwork | Forest | Binarised


class Split(NamedTuple):
    """A tree that goes `right` where the code of the port exceeds the threshold."""

    port: int
    threshold: int
    left: "Tree"
    right: "Tree"


Tree = Split | int  # a leaf is its value


def trees_of(forest: Forest) -> Iterator[tuple[int, Tree]]:
    """Each tree, after the output to which it adds."""

    def below(node: int) -> Tree:
        if forest.feature[node] < 0:
            return int(forest.value[node, 0])
        cut = int(forest.feature[node]), int(np.floor(forest.threshold[node]))
        return Split(*cut, below(forest.left[node]), below(forest.right[node]))

    return zip(forest.output.tolist(), map(below, forest.starts[:-1]), strict=True)


def cuts_of(tree: Tree) -> list[tuple[int, int]]:
    """The different pairs of a port and a threshold."""
    if isinstance(tree, int):
        return []
    return sorted({tree[:2], *cuts_of(tree.left), *cuts_of(tree.right)})


def leaves_of(tree: Tree) -> list[int]:
    return [tree] if isinstance(tree, int) else leaves_of(tree.left) + leaves_of(tree.right)


def as_network(core: IntegerNetwork | Binarised, input_bits: Int64) -> IntegerNetwork:
    """A binarised network becomes one whose hidden values are single bits."""
    if isinstance(core, IntegerNetwork):
        return core

    def add_layer(n_taps: int, weights: Int64, biases: Int64) -> None:
        start = 1 + len(input_bits) + sum(len(layer.biases) for layer in layers) - n_taps
        taps, ones = start + np.arange(n_taps)[None], np.ones(len(biases), np.int32)
        layers.append(IntegerLayer(taps, weights, biases, 0 * ones, ones))

    layers: list[IntegerLayer] = []
    selection = np.arange(len(input_bits))[:, None] == core.columns
    add_layer(len(input_bits), selection, -np.floor(core.cuts.clip(-1)).astype(int))
    for k, width in enumerate(core.widths):
        signs = core.signs(k).astype(int)
        n_set = (signs > 0).sum(axis=0)  # so n_set - bits @ signs inputs differ from the weights
        if k < len(core.limits):
            add_layer(width, signs, core.limits[k] - n_set + 1)
        else:
            add_layer(width, 2 * signs, core.bias.astype(int) + width - 2 * n_set)
    return IntegerNetwork.of(input_bits, layers)
