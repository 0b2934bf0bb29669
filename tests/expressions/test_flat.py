import numpy as np
import pytest

from mvakit.expressions.flat import count_flags, ranges


@pytest.mark.parametrize("step", [1, 0, -1, 3])
def test_ranges_and_counts_equal_those_of_a_loop(step):
    rng = np.random.default_rng(step + 1)
    counts, firsts = rng.poisson(6, 300) * rng.integers(0, 3, 300), rng.integers(-9, 99, 300)
    each = [first + step * np.arange(n) for first, n in zip(firsts, counts, strict=True)]
    found = ranges(firsts, counts, step)
    np.testing.assert_array_equal(found, np.concatenate(each))
    assert count_flags(found > 40, counts).tolist() == [np.sum(one > 40) for one in each]


def test_lengths_that_do_not_fit_are_refused_before_anything_is_written():
    with pytest.raises(ValueError, match="negative length"):
        ranges(np.zeros(2, int), np.array([50, -50]))
    with pytest.raises(ValueError, match="needs a flag"):
        count_flags(np.ones(3, bool), np.array([2, 2]))
