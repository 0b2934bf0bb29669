"""Each fast kernel gives the same bits as a naive walk."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from predictors.forests import EDGES, edge_events, naive_score, random_forest

from mvakit.predictors.trees.deep import DeepLayout, deep_layout
from mvakit.predictors.trees.shallow import ShallowLayout, shallow_layout
from mvakit.runtime import threads

CUTS = {
    "few": lambda rng: rng.normal(size=3),
    "thousands": lambda rng: rng.normal(size=4000),
    "over all magnitudes": lambda rng: rng.normal(size=300) * 10.0 ** rng.integers(-44, 38, 300),
    "neighbours": lambda rng: 91 + np.arange(200) * 2.0**-17,
    "extreme": lambda rng: EDGES[1:],
    "one far off": lambda rng: np.r_[-999, rng.random(99)],
}
SHAPES = [(1, 1), (1, 3), (3, 3), (2, 4)]


def scored(layout_of, forest, x):
    out = np.tile(forest.base, (len(x), 1))
    layout_of(forest._nodes).add(forest._as_kernel_input(x), out)
    return out


@given(
    seed=st.integers(0, 999),
    kinds=st.lists(st.sampled_from(list(CUTS)), min_size=1, max_size=4),
    n_trees=st.integers(1, 18),
    max_leaves=st.sampled_from([1, 2, 7, 64, 256]),
    shape=st.sampled_from(SHAPES),
    n_events=st.sampled_from([1, 63, 65, 512, 1300]),
)
@pytest.mark.slow
def test_both_kernels_match_a_naive_walk(seed, kinds, n_trees, max_leaves, shape, n_events):
    rng = np.random.default_rng(seed)
    cuts = [CUTS[kind](rng) for kind in kinds]
    trees, forest = random_forest(rng, n_trees, max_leaves, cuts, *shape)
    x = edge_events(rng, cuts, n_events)
    x[512:1024] = np.nan_to_num(x[512:1024])  # a block without NaN takes a shorter path
    expected = naive_score(trees, forest.base, x)
    np.testing.assert_array_equal(scored(shallow_layout, forest, x), expected)
    np.testing.assert_array_equal(scored(deep_layout, forest, x), expected)


@pytest.mark.parametrize("intervals", [False, True])
@pytest.mark.parametrize("kind", CUTS)
def test_the_vector_kernel_takes_categories_and_intervals(kind, intervals):
    rng = np.random.default_rng(0)
    cuts = [CUTS[kind](rng), np.arange(6.0)]
    trees, forest = random_forest(rng, 9, 12, cuts, special=["categories"], intervals=intervals)
    x = edge_events(rng, cuts, 2000)
    x[:512] = np.nan_to_num(x[:512])
    expected = naive_score(trees, forest.base, x, intervals)
    np.testing.assert_array_equal(scored(shallow_layout, forest, x), expected)


@pytest.mark.parametrize(
    ("max_leaves", "layout"), [(256, ShallowLayout), (257, DeepLayout), (900, DeepLayout)]
)
def test_bits_depend_on_neither_batch_nor_threads(max_leaves, layout):
    rng = np.random.default_rng(1)
    cuts = rng.normal(size=(150, 40))
    trees, forest = random_forest(rng, 5, max_leaves, cuts)
    x = edge_events(rng, cuts, 4000)
    expected = naive_score(trees, forest.base, x)
    with ThreadPoolExecutor(4) as pool:  # these race to build the layout
        parts = list(pool.map(forest.score, np.split(x, [700, 1400, 2100, 2101, 2110])))
    np.testing.assert_array_equal(np.concatenate(parts), expected)
    for count in (1, 3):
        with threads.limit(count):
            np.testing.assert_array_equal(forest.score(np.asfortranarray(x, float)), expected)
    assert isinstance(forest._layout, layout)


def test_the_likelier_child_follows_its_parent():
    rng = np.random.default_rng(2)
    _, forest = random_forest(rng, 1, 300, rng.normal(size=(3, 9)))
    splits = deep_layout(forest._nodes).splits
    node = row = 0
    while forest.feature[node] >= 0:
        children = [forest.left[node], forest.right[node]]
        side = np.argmax(forest.cover[children])
        node = children[side]
        assert forest.feature[node] < 0 or splits[row, 2 + side] == row + 1
        row += 1
    assert row > 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
@pytest.mark.slow
def test_the_vector_kernel_needs_no_wide_registers():
    script = f"""
import runpy, sys
sys.path[:0] = {sys.path!r}
runpy.run_path({__file__!r})["{test_the_vector_kernel_takes_categories_and_intervals.__name__}"](
    "thousands", True
)"""
    oldest = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script], env=os.environ | oldest, check=True)
