import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mvakit.folds import feature_hash, fold_of, uniform
from mvakit.runtime import threads


def splitmix(state):
    state = (state + 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


@given(st.integers(-(2**63), 2**64 - 1), st.integers(1, 100))
def test_the_fold_of_any_64_bit_id_is_exact(event_id, n_folds):
    ids = np.array([event_id], np.int64 if event_id < 2**63 else np.uint64)
    assert fold_of(ids, n_folds).tolist() == [event_id % n_folds]


@given(arrays(np.float32, (4, 3)), st.integers(0, 2**64 - 1))
def test_the_hash_is_splitmix_over_the_bits_of_the_chosen_columns(x, seed):
    expected = []
    for row in x:
        state = seed
        for value in row[[2, 0]]:
            bits = 0x7FC00000 if np.isnan(value) else int(value.view(np.uint32)) * bool(value)
            state = splitmix(state + bits)
        expected.append(state >> 1)
    assert feature_hash(x, (2, 0), seed).tolist() == expected


def test_hashed_folds_are_even_and_the_same_on_any_number_of_threads():
    x = np.arange(100_000, dtype=np.float32)[:, None]
    with threads.limit(1):
        ids = feature_hash(x, (0,), 0)
    with threads.limit(3):
        assert np.array_equal(feature_hash(x, (0,), 0), ids)
    assert np.abs(np.bincount(fold_of(ids, 5)) - 20_000).max() < 500


def test_uniform_numbers_follow_the_id_and_not_its_fold():
    shares = uniform(np.arange(0, 100_000, 5), seed=1)
    assert np.abs(np.histogram(shares, 10, (0, 1))[0] - 2000).max() < 170
    assert uniform(np.array([5, 5]), seed=1).tolist() == [shares[1]] * 2
    assert uniform(np.array([5]), seed=2) != shares[1]
