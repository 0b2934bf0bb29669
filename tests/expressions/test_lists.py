"""Masks and RVec's functions. The stored values are those of ROOT 6.40."""

import json

import numpy as np
import pytest
from expressions import rdataframe
from hypothesis import given
from hypothesis import strategies as st

from mvakit import Error
from mvakit.expressions import (
    Dialect,
    Table,
    define,
    parse,
    substitute,
)

nan = np.nan


def values(text, **columns):
    return parse(text).values(Table.of(columns)).tolist()


@pytest.mark.parametrize("rows", [slice(None), slice(0, 0), slice(0, 1), slice(2, 4)])
@pytest.mark.slow
def test_list_expressions_give_the_values_of_rdataframe(rows):
    stored = json.loads(rdataframe.STORED.read_text())
    assert list(stored) == list(rdataframe.CASES)
    table = Table.of(rdataframe.EVENTS).take(rows)
    table = define(table, {name: parse(text) for name, text in rdataframe.DEFINITIONS.items()})
    for text, in_root in stored.items():
        for found, expected in zip(parse(text).values(table).tolist(), in_root[rows], strict=True):
            numbers = np.array(found, float).ravel()
            np.testing.assert_allclose(
                numbers, [nan] if expected is None else expected, 1e-9, err_msg=text
            )


def test_a_mask_with_missing_elements_stays_a_mask_through_a_definition():
    table = Table.of({"pt": [[10.0, 20.0, 30.0]], "btag": [[0.9, nan, 0.8]]})
    table = define(table, {"tagged": parse("btag > 0.6")})
    assert table.column("tagged").tolist() == [[True, None, True]]
    assert parse("pt[tagged]").values(table).tolist() == [[10, 30]]
    assert parse("pt[!tagged]").values(table).tolist() == [[]]


def test_without_boolean_masks_a_condition_gives_the_indices_0_and_1():
    table = Table.of({"pt": [[10.0, 20.0, 40.0]]})
    assert parse("Sum$(pt[pt > 15])", Dialect.V1).numbers(table) == [50]
    assert parse("Sum$(pt[pt > 15])").numbers(table) == [60]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Max(x)", nan),
        ("ArgMin(x)", nan),
        ("Sort(x)", [1, 3, nan]),
        ("Argsort(-x)", [0, 2, 1]),
        ("Take(x, -4)", [nan, 3, nan, 1]),
        ("Sum(x > x[7])", 0),
        ("Sum(x[i - 1])", nan),
        ("x[i > 0 ? true : false]", [3, 1]),
        ("Sum$(hits[x > 0])", 7),
    ],
)
def test_where_root_has_no_answer_the_documented_one_is_given(text, expected):
    (found,) = values(text, x=[[3, nan, 1]], i=[[2, 0, 5]], hits=[[[1, 2], [8], [4]]])
    np.testing.assert_equal(np.array(found, float), expected)


@given(st.lists(st.lists(st.integers(-3, 3), max_size=20), min_size=1, max_size=5))
@pytest.mark.slow
def test_sorting_and_taking_agree_with_plain_loops(events):
    loops = {
        "Argsort(v)": lambda v: sorted(range(len(v)), key=v.__getitem__),
        "ArgMax(v)": lambda v: v.index(max(v)) if v else 0,
        "Take(Reverse(v), -2, 9)": lambda v: [9, 9, *v[::-1]][-2:],
        "Concatenate(v[v > 0], v)": lambda v: [x for x in v if x > 0] + v,
    }
    for text, loop in loops.items():
        assert values(text, v=events) == [loop(event) for event in events], text


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("v[u > 1]", "same length, but have 3 and 2"),
        ("DeltaR(v, u, v, u)", "DeltaR must have the same length"),
        ("InvariantMass(v, v, v, u)", "same length"),
        ("Sum(a)", "needs a list"),
        ("Max(a, 2)", "takes 1 argument"),
        ("Sort(image)", "nested lists"),
        ("Take(v, 1e12)", "at most 1,000"),
    ],
)
def test_a_mistake_with_lists_is_explained(text, says):
    with pytest.raises(Error, match=says):
        values(text, a=[1], v=[[1, 2, 3]], u=[[1, 2]], image=np.ones((1, 2, 2)))


def test_substitution_replaces_only_columns():
    known = {"e5": "a+b", "log": "c", "pi": "d", "f": "g", "x y": "-v", "v": "u*2", "size": "n"}
    text = "1e5 * e5 + log(log) + pi + 2.f + `x y`^2 + @v.size() + v[0].size() + (k == 'log')"
    expected = "1e5 * (a+b) + log(c) + pi + 2.f + (-v)^2 + (u*2).size() + (u*2)[0].size()"
    assert substitute(text, known) == f"{expected} + (k == 'log')"
