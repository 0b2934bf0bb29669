"""Slices and the functions of a series, against plain loops."""

import cmath
import statistics
from itertools import accumulate, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from mvakit import Error
from mvakit.expressions import Table, parse

nan = np.nan


def smoothed(x, width):
    return [
        statistics.mean(x[max(k - width // 2, 0) : k + (width + 1) // 2]) for k in range(len(x))
    ]


def fourier(x):
    turn = -2j * cmath.pi / max(len(x), 1)
    cycles = range(len(x) // 2 + 1 if x else 0)
    return [abs(sum(a * cmath.exp(turn * j * k) for j, a in enumerate(x))) for k in cycles]


LOOPS = {
    "Median(x)": lambda x: statistics.median(x) if x else nan,
    "StdDev(x)": lambda x: statistics.stdev(x) if len(x) > 1 else 0,
    "CumSum(x)": lambda x: list(accumulate(x)),
    "Diff(x)": lambda x: [b - a for a, b in pairwise(x)],
    "Smooth(x)": lambda x: smoothed(x, 3),
    "Smooth(x, 4)": lambda x: smoothed(x, 4),
    "Smooth(x, 1000000)": lambda x: smoothed(x, 1_000_000),
    "Spectrum(x)": fourier,
    "x[2:5]": lambda x: x[2:5],
    "x[:3]": lambda x: x[:3],
    "x[-3:]": lambda x: x[-3:],
    "x[1:-1:2]": lambda x: x[1:-1:2],
    "x[::3]": lambda x: x[::3],
    "x[two::2]": lambda x: x[2::2],
    "x[5:2]": lambda x: [],
    "x[two > 1 ? 1 : 0 : -two]": lambda x: x[1:-2],
    "x[ArgMax(x) - 2 : ArgMax(x) + 3]": lambda x: (
        x and x[max(np.argmax(x) - 2, 0) : np.argmax(x) + 3]
    ),
    "StdDev(Diff(Smooth(x[1:], 1)))": lambda x: np.diff(x[1:]).std(ddof=1) if len(x) > 3 else 0,
}


@pytest.mark.parametrize("lengths", [[0, 1, 2, 7, 12, 7, 0, 3], [9] * 4, [1, 1], [0], []], ids=str)
def test_each_agrees_with_a_plain_loop(lengths):
    import awkward as ak

    flat = np.random.default_rng(0).normal(size=sum(lengths))
    events = ak.unflatten(flat, np.array(lengths, int))
    fixed = [flat.reshape(len(lengths), lengths[0])] if len(set(lengths)) == 1 else []
    for column in [events, *fixed]:
        table = Table.of({"x": column, "two": np.full(len(lengths), 2)})
        for text, loop in LOOPS.items():
            for found, x in zip(parse(text).values(table).tolist(), events.tolist(), strict=True):
                assert_allclose(found, loop(x), atol=1e-12, err_msg=text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Median(x)", nan),
        ("StdDev(x)", nan),
        ("CumSum(x)", [1, 3, nan, nan, nan, nan]),
        ("Diff(x)", [1, nan, nan, 1, 1]),
        ("Smooth(x)", [1.5, nan, nan, nan, 5, 5.5]),
        ("Spectrum(x)", [nan] * 4),
        ("Median(x[3:])", 5),
        ("x[x[2]:]", [nan]),
        ("Sum(x[:x[9]])", nan),
    ],
)
def test_a_missing_sample_makes_missing_only_what_it_enters(text, expected):
    (found,) = parse(text).values(Table.of({"x": [[1, 2, nan, 4, 5, 6]]})).tolist()
    assert_equal(np.array(found, float), expected)


def test_differences_of_time_stamps_are_exact():
    table = Table.of({"t": [[2**62, 2**62 + 3, 2**62 + 4]]})
    assert parse("Diff(t)").values(table).tolist() == [[3, 1]]


def test_a_slice_of_an_image_takes_rows_and_a_series_stays_an_array():
    image = np.arange(24.0).reshape(2, 4, 3)
    table = Table.of({"image": image})
    assert_equal(parse("image[1:3]").arrays(table), image[:, 1:3])
    assert_equal(parse("CumSum(image[2][1:])").arrays(table), image[:, 2, 1:].cumsum(axis=1))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("x[::-1]", "Reverse"),
        ("Smooth(x, 0)", "from 1 up"),
        ("Smooth(x, a)", "from 1 up"),
        ("a[1:]", "needs a list"),
        ("x[x:]", "one number for each"),
        ("Median(a)", "needs a list"),
    ],
)
def test_a_mistake_is_explained(text, says):
    with pytest.raises(Error, match=says):
        parse(text).values(Table.of({"x": [[1.0]], "a": [1]}))


def test_many_waveforms_give_the_values_and_counts_of_few():
    x = np.random.default_rng(0).normal(1, 1, (700, 500)).astype("f4")
    whole, text = Table.of({"x": x}), "Median(Smooth(x)) + Max(CumSum(x)) + log(x[0]) + Entry$"
    parts = [whole.take(slice(k, k + 100)).uncounted() for k in range(0, 700, 100)]
    expected = np.concatenate([parse(text).numbers(part) for part in parts])
    assert_equal(parse(text).numbers(whole), expected)
    assert whole.invalid == {text: np.sum(x[:, 0] < 0)}
    assert_allclose(parse("CumSum(x)").arrays(whole), x.astype(float).cumsum(axis=1))
