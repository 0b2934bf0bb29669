"""Guards, unequal lists, masks and marks: today's meaning, and that of stored models."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_equal

from mvakit import Error
from mvakit.expressions import Dialect, Table, define, parse, vary
from mvakit.model.inputs import Inputs

nan = np.nan
JETS = {"n": [0, 1, 3], "pt": [[], [50.0], [80.0, 20.0, 10.0]], "mu": [[5.0], [2.0], []]}


def numbers(text, columns, dialect=Dialect.V3):
    return parse(text, dialect).numbers(Table.of(columns))


@pytest.mark.parametrize(
    ("text", "today", "stored"),
    [
        ("n < 2 || pt[1] < 30", [1, 1, 1], [nan, nan, 1]),
        ("pt[1] < 30 || n < 2", [1, 1, 1], [nan, nan, 1]),
        ("!(n > 1 && pt[1] > 30)", [1, 1, 1], [nan, nan, 1]),
        ("n > 1 ? pt[1] : -1", [-1, -1, 20], [nan, nan, 20]),
        ("n > 0 ? pt[1] : -1", [-1, nan, 20], [nan, nan, 20]),
        ("2 * (pt.size() ? log10(pt[n - 1] / 5) : 0) > 1", [0, 1, 0], [nan, 1, 0]),
        ("Sum$(pt > 30 || pt[1] > 30)", [0, 1, 1], [0, 0, 1]),
        ("n == mu.size() ? Sum(pt * mu) : -1", [-1, 100, -1], [-1, 100, -1]),
        ("n != mu.size() || Sum(pt * mu) > 0", [1, 1, 1], [1, 1, 1]),
    ],
)
def test_a_condition_guards_what_follows_it(text, today, stored):
    assert_equal(numbers(text, JETS), today)
    assert_equal(numbers(text, JETS, Dialect.V2), stored)


def test_a_condition_guards_masks_and_functions_of_unequal_lists():
    for guarded in "Sum(pt[mu > 0])", "Sum(Where(mu > 0, pt, 0))", "50 + Min(DeltaPhi(pt, mu)) * 0":
        assert_equal(numbers(f"n == mu.size() ? {guarded} : -1", JETS), [-1, 50, -1])
        with pytest.raises(Error, match="elements at entry 2"):
            numbers(f"n > 0 && {guarded} > 0", JETS)


@pytest.mark.parametrize(
    "text",
    [
        "Sum(v[v > 1] * u)",
        "Sum$(u + v[v > 1])",
        "Max$(max(u, v[1:]))",
        "MaxIf$(u, v[v > 1] > 0)",
        "Sum$(u > 0 ? v[1:] : 0)",
        "Sum(u > 0 && v[1:] > 0)",
        "Sum(Alt$(v[1:], 0) * u)",
    ],
)
def test_lists_of_different_lengths_are_refused(text):
    with pytest.raises(Error, match="same length"):
        numbers(text, {"v": [[1.0, 2.0, 3.0]], "u": [[10.0, 20.0, 30.0]]})


def test_the_advice_on_unequal_lists_gives_the_right_sums():
    event = {"v": [[1.0, 2.0, 3.0]], "u": [[10.0, 20.0, 30.0]]}
    assert numbers("Sum(v[v > 1] * u[v > 1])", event) == [130]
    assert numbers("Sum(v[v > 1][:2] * u[:2])", event) == [80]
    assert numbers("Sum(v[v > 1] * u)", event, Dialect.V2) == [80]


FLAGS = {"pt": [[50.0, 40.0, 30.0], [20.0]], "id": [[6, 2, 4], [0]], "good": [[1, 0, 1], [1]]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pt[id & 4]", [80, 0]),
        ("pt[(id >> 1) & 1]", [90, 0]),
        ("pt[good & (pt < 45)]", [30, 20]),
        ("pt[tight]", [80, 0]),
        ("pt[:2][tight[:2]]", [50, 0]),
        ("pt[good != 0]", [80, 20]),
        ("Take(pt, good, 0)", [130, 0]),
        ("pt[:2][order]", [90, 20]),
    ],
)
def test_bit_tests_are_masks_and_sorted_places_are_indices(text, expected):
    named = (("tight", "id & 4"), ("order", "Reverse(Argsort(pt[:2]))"))
    inputs = Inputs((f"Sum({text})",), definitions=named)
    assert inputs.evaluate(Table.of(FLAGS))[:, 0].tolist() == expected


@pytest.mark.parametrize("index", ["good", "id", "1 - good", "good * (pt > 0)", "good * 1.0"])
def test_a_list_that_could_be_flags_is_refused(index):
    with pytest.raises(Error, match=r"!= 0\], and for indices Take"):
        numbers(f"Sum(pt[{index}])", FLAGS)


def test_indices_that_cannot_be_flags_are_taken():
    event = {"x": [[5.0, 6.0, 7.0]], "mother": [[-1, 0, 0]], "order": [[2, 0, 1]], "few": [[1, 0]]}
    found = [numbers(f"Sum$(x[{index}])", event)[0] for index in ("mother", "order", "few")]
    assert found == [10, 18, 11]
    assert numbers("x[order[0] & 3]", event) == [7]


def test_a_model_reads_a_mask_that_another_file_holds_as_integers():
    inputs = Inputs(("Sum(pt[good])", "Sum(pt[both])"), definitions=(("both", "good * good"),))
    table = Table.of(FLAGS)
    assert replace(inputs, booleans=("good",)).evaluate(table).tolist() == [[80, 80], [20, 20]]


ARITHMETIC = """x; abs(x); -x; x - y; x * 0; log(x + 1000); max(x, y); x % 3; named; named + again
    Sum(v); Mean(abs(v)); Max$(v); v[0] + 1; Median(v); Sum(CumSum(v)); Sort(v)[0]; DeltaPhi(x, y)
    Alt$(x, 7.5); z > 0 ? x : y; Sum(Where(u > 0, v, 0.5)); v[u > 0][0]; Sum(v[1:]); scaled[1]
    MaxIf$(v, u > 0)"""
NAMED = (("named", "abs(x)"), ("again", "named * y"), ("scaled", "v * 2"))


def marked_events(mark, dtype, n=200):
    rng = np.random.default_rng(0)
    columns = {
        name: rng.integers(10, 90, shape) for name, shape in {"x": n, "y": n, "v": (n, 3)}.items()
    }
    gone = {name: rng.random(values.shape) < 0.2 for name, values in columns.items()}
    plain = {"z": rng.normal(size=n), "u": rng.normal(size=(n, 3))}
    return plain | {k: np.where(gone[k], mark, x).astype(dtype) for k, x in columns.items()}


@pytest.mark.parametrize(
    ("mark", "dtype"), [(-999, "f8"), (-1, "i4"), (0, "f4"), (-99.9, "f4"), (9999, "i8")]
)
def test_arithmetic_on_any_mark_gives_what_it_gives_on_nan(mark, dtype):
    features = tuple(text.strip() for text in ARITHMETIC.replace("\n", ";").split(";"))
    table = Table.of(marked_events(mark, dtype))
    found = Inputs(features, (mark,), definitions=NAMED).evaluate(table)
    twin = Inputs(features, definitions=NAMED).evaluate(Table.of(marked_events(nan, "f8")))
    assert_equal(found, twin)
    assert not table.invalid


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x == -999", [0, 1]),
        ("abs(x) > 2.4", [0, 1]),
        ("named > 2.4", [0, 1]),
        ("x > -5 ? abs(x) : 7", [1, 7]),
        ("x == -999 ? -999 : abs(x)", [1, nan]),
        ("abs(Alt$(v[1], -999))", [nan, 4]),
        ("Alt$(v[1], 0)", [nan, 4]),
        ("Alt$(v[1], 0) + 5", [5, 9]),
        ("x + 1", [0, nan]),
        ("absent * 2", [nan, nan]),
    ],
)
def test_comparisons_see_a_mark_and_a_computed_number_is_none(text, expected):
    named = (("named", "abs(x)"), ("absent", "-999"))
    table = Table.of({"x": [-1.0, -999.0], "v": [[3.0], [3.0, 4.0]]})
    assert_equal(Inputs((text,), (-999, 0), definitions=named).evaluate(table)[:, 0], expected)


def test_stored_models_look_for_a_mark_only_in_the_result():
    inputs = Inputs(("abs(x)", "x + 1"), (-999, 0), dialect=Dialect.V2)
    assert_equal(inputs.evaluate(Table.of({"x": [-1, -999]})), [[1, nan], [999, -998]])


def test_marks_are_followed_to_each_object_and_through_a_selection():
    inputs = Inputs(("size",), (-9,), definitions=(("size", "abs(eta)"),), rows="Jet")
    table = Table.of({"eta": [[-1.0, -9.0], [9.0]]})
    objects, _ = inputs.objects(inputs.define(table).take(np.array([1, 0])), inputs.features)
    assert_equal(inputs.matrix(objects.take(slice(0, 3)))[:, 0], [9, 1, nan])


@pytest.mark.parametrize(
    ("text", "stored", "feature"),
    [
        ("m * 2", [4, -1, 6, 0], [4, nan, 6, 0]),
        ("m - 1", [1, -1, 2, -1], [1, nan, 2, -1]),
        ("sqrt(m) ^ 2 * 0", [0, -1, 0, 0], [0, nan, 0, 0]),
        ("m + shift", [3, -1, 3, 1], [3, nan, 3, 1]),
        ("shift", [1, 1, -1, 1], [1, 1, nan, 1]),
    ],
)
def test_a_variation_leaves_marks_alone(text, stored, feature):
    table = Table.of({"m": [2.0, -1.0, 3.0, 0.0], "shift": [1, 1, -1, 1]})
    varied = vary(table, {"m": parse(text).with_marks((-1,))})
    assert varied.column("m").tolist() == stored
    assert_equal(Inputs(("m",), (-1,)).evaluate(varied)[:, 0], feature)
    assert not table.invalid


def test_a_variation_leaves_the_marks_in_a_list_alone():
    varied = vary(Table.of({"v": [[1.0, -9.0], []]}), {"v": parse("v * 2").with_marks((-9,))})
    assert varied.column("v").tolist() == [[2, -9], []]


def test_a_chain_of_the_most_definitions_is_evaluated():
    named = (("d0", "x"), *((f"d{k + 1}", f"d{k} + 1") for k in range(1999)))
    inputs = Inputs(("d1999",), (-999,), definitions=named)
    assert_equal(inputs.evaluate(Table.of({"x": [1.0, -999]})), [[2000], [nan]])


def test_definitions_that_keep_doubling_a_list_are_refused_at_once():
    doubling = ((f"d{k + 1}", f"Reverse(Concatenate(d{k}, d{k} * 2))") for k in range(40))
    inputs = Inputs(("Sum(d40)",), definitions=tuple(doubling))
    with pytest.raises(Error, match="'d9' is past the limit of 256 lists"):
        inputs.evaluate(Table.of({}))
    table = Table.of({"d": [[[0, 1], [1]]]})
    with pytest.raises(Error, match="levels of nested lists"):
        for _ in range(40):
            table = define(table, {"d": parse("d[d]")})
