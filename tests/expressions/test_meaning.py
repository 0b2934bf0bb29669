import json
import subprocess
import sys

import awkward as ak
import numpy as np
import pandas as pd
import pytest

from mvakit import Error
from mvakit.events import open_events
from mvakit.expressions import Dialect, Table, define, parse, quote

nan = np.nan


def numbers(text, guards=False, **columns):
    return parse(text, Dialect.TMVA if guards else Dialect.V3).numbers(Table.of(columns)).tolist()


def assert_numbers(text, expected, guards=False, **columns):
    np.testing.assert_allclose(numbers(text, guards, **columns), expected, rtol=1e-12)


@pytest.mark.slow
def test_every_reference_expression_matches_root(shared):
    source = open_events(shared / "data/cms/nanoAOD_2015_CMS_Open_Data_ttbar.root")
    reference = json.loads((shared / "expressions/root_values.json").read_text())
    (table,) = source.chunks(name for text in reference for name in parse(text).columns)
    for text, values in reference.items():
        found = parse(text).numbers(table)
        np.testing.assert_allclose(found, np.array(values, float), rtol=1e-9, err_msg=text)


EVENT = {"a": [2.0], "b": [-3.5], "i": [6], "v": [[1.0, 2.0, 3.0]], "u": [[10.0, 20.0]]}

# What TTreeFormula of ROOT 6.38 gives for EVENT.
AS_IN_ROOT = {
    "2^3^2": 64, "-a^2": -4, "a^-1": 0.5, "a*-b^2": -24.5, "!a^0": 1, "!a+1": 1, "!i==1": 0,
    "2*i%4": 0, "i%4*2": 6, "20%i%4": 0, "5+i%4": 7, "-i%4": -2, "b%2": -1, "i%(-4)": 2,
    "a/2/2": 0.5, "a--b": -1.5, "i&4==4": 0, "i&6|1": 7, "i<<1&4": 4, "b&3": 1, "a>1&a<3": 1,
    "a<1?3:a>1?5:6": 5, "int(b)": -3, "round(b)": -4, "TMath::Nint(2.5)": 2, "sign(i-6)": 1,
    "TMath::Sign(a,b)": -2, "fmod(b,2)": -1.5, "sq(b)": 12.25, "std::abs(b)": 3.5, "0x10": 16,
    "010": 10, "Sum$(v*u)": 50, "Sum$(a)": 2, "Length$(a)": 1, "MinIf$(v,v>5)": 0,
    "MaxIf$(v,v<3)": 2, "Max$(-v)": -1, "Sum$(v*v[0])": 6, "Sum$(v*u[5])": 0, "Sum$(v[])": 6,
    "Sum$(v-Max$(v))": -3, "v[a]": 3, "v[a-1.5]": 1, "v[-1]": nan, "a>1||v[5]>1": nan,
    "a>1?1:v[5]": nan, "Sum$(Iteration$*v)": 8, "@v.size()": 3, "Alt$(v[5],-1)": -1,
}  # fmt: skip
GUARDED = {
    "log(b)": 0, "log10(a-2)": 0, "a/0": 0, "sqrt(b)": 3.5**0.5, "acos(a)": 0, "asin(a)": 0,
    "acosh(b)": 0, "atanh(a)": 0, "exp(1000*a)": np.exp(700), "TMath::Log(a-2)": -np.inf,
    "TMath::Sqrt(b)": nan, "pow(b,0.5)": nan, "0^-1": np.inf,
}  # fmt: skip


@pytest.mark.parametrize("dialect", Dialect)
def test_precedence_and_edge_cases_match_root(dialect):
    today = {"a>1||v[5]>1": 1, "a>1?1:v[5]": 1} if dialect == Dialect.V3 else {}
    for text, expected in (AS_IN_ROOT | today).items():
        if not (today and text == "Sum$(v*u)"):  # which is refused
            found = parse(text, dialect).numbers(Table.of(EVENT))
            assert found.tolist() == [pytest.approx(expected, nan_ok=True)], text


@pytest.mark.parametrize("text", GUARDED)
def test_invalid_arithmetic_is_missing_and_counted_unless_guarded(text):
    assert_numbers(text, [GUARDED[text]], guards=True, **EVENT)
    table = Table.of(EVENT)
    assert np.isnan(parse(text).numbers(table.take(np.array([True]))))
    assert table.invalid == {text: 1}


def test_arithmetic_that_a_condition_guards_is_not_invalid():
    table = Table.of({"x": [-1.0, 1.0, nan]})
    np.testing.assert_equal(parse("x > 0 ? log(x) : 7").numbers(table), [7, 0, nan])
    np.testing.assert_equal(parse("x <= 0 || log(x) > 1").numbers(table), [1, 0, nan])
    np.testing.assert_equal(parse("Alt$(log(x), 7)").numbers(table), [7, 0, 7])
    assert not table.invalid


@pytest.mark.parametrize("text", ["x > 0", "!(x > 0)", "x != 0", "x", "x^0", "x % 2 == 0"])
def test_a_missing_value_fails_every_selection(text):
    assert not parse(text).passes(Table.of({"x": [nan]}))[0]


def test_with_guards_nan_compares_as_in_c():
    assert_numbers("(x < 1) + 2 * !(x < 1)", [2], guards=True, x=[nan])


@pytest.mark.parametrize("text", ["AD==2 && z>0", "AD==2 & z>0"])
def test_a_selection_keeps_the_row_that_passes_both_cuts(text):
    table = Table.of({"AD": [2, 2, 0], "z": [1, -1, 1]})
    assert parse(text).passes(table).tolist() == [True, False, False]


def test_an_index_past_the_end_is_missing_and_keeps_the_row():
    assert_numbers("pt[1]", [nan, nan, 30], pt=[[], [50], [80, 30]])


def test_a_list_indexes_a_list():
    jets, owners = [[5.0, 7.0], [1.0]], [[1, -1, 1], []]
    assert_numbers("Sum$(jet[owner])", [14, 0], jet=jets, owner=owners)
    assert_numbers("Sum$(Alt$(jet[owner], 100))", [114, 0], jet=jets, owner=owners)


def test_arrays_are_indexed_reduced_and_transformed():
    image = np.arange(12.0).reshape(2, 2, 3)
    assert_numbers("image[1][2]", [5, 11], image=image)
    assert_numbers("Sum$(image[0])", [3, 21], image=image)
    assert_numbers("image[2][0]", [nan, nan], image=image)
    found = parse("log(1 + image) / scale").arrays(Table.of({"image": image, "scale": [1, 2]}))
    np.testing.assert_allclose(found, np.log1p(image) / np.array([1, 2])[:, None, None])


def test_nested_lists_and_records_are_reached():
    events = ak.Array([{"Jet": [{"pt": 3.0, "hits": [1, 2]}], "MET": {"pt": 9}}])
    assert parse("Jet.pt[0] + MET.pt + Jet.hits[0][1]").numbers(Table.of(events)) == [14]


def test_integers_are_exact_to_64_bits():
    big = [2**53 + 1, 2**63 + 3, 2**64 - 1]
    table = Table.of({"event": np.array(big, np.uint64), "run": np.array([3, 4, 5], np.uint8)})
    assert parse("event % 5").integers(table).tolist() == [n % 5 for n in big]
    assert parse("event - 1").integers(table).tolist() == [n - 1 for n in big]
    assert parse("run*1e18 + 1").integers(table).tolist() == [n * 10**18 + 1 for n in (3, 4, 5)]
    assert parse("run - 4").integers(table).tolist() == [-1, 0, 1]
    assert parse("event == 9007199254740992").passes(table).tolist() == [False] * 3


@pytest.mark.parametrize("values", [[1, 2.5], [1, nan], [1, None], [1, 2.0**60]])
def test_an_id_that_is_not_an_exact_integer_is_refused(values):
    with pytest.raises(Error, match="entry 1"):
        parse("event").integers(Table.of({"event": values}))


def test_text_is_compared_and_chosen():
    table = Table.of(pd.DataFrame({"kind": ["g", "h", None], "x": [1.0, 2.5, nan]}))
    np.testing.assert_equal(parse('kind != "g"').numbers(table), [0, 1, nan])
    assert parse("kind == ''").passes(table).tolist() == [False, False, True]
    assert parse("x > 2 ? 'high' : kind").labels(table).tolist() == ["g", "high", ""]
    assert parse("x").labels(table).tolist() == ["1", "2.5", ""]
    assert parse("x > 2").labels(table).tolist() == ["false", "true", ""]


def test_pandas_nullable_and_categorical_columns_are_read():
    frame = pd.DataFrame({"n": pd.array([2**60 + 1, None]), "c": pd.Categorical([3, None])})
    table = Table.of(frame)
    np.testing.assert_equal(parse("n % 2 + c").numbers(table), [4, nan])


@pytest.mark.parametrize("name", ["E (GeV)", "a`b", "true", "pi", "2x", "", "a.b", "x\n", "η"])
def test_any_name_can_be_quoted(name):
    assert parse(quote(name)).columns == (name,)


def test_definitions_see_the_original_columns():
    table = Table.of({"a": [1], "b": [2], "pt": [[10.0, 20.0]]})
    varied = define(table, {"a": parse("b"), "b": parse("a"), "pt": parse("pt * 1.5")})
    assert parse("100*a + 1000*b + pt[1]").numbers(varied) == [1230]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("a = 2", "=="),
        ("a > 1 and b > 1", "&&"),
        ("1 < a < 2", "1 < x && x < 2"),
        ("i >> 1 > 2", "parentheses"),
        ("sqr(a)", "'sqrt'"),
        ("max(a)", "2 arguments"),
        ("(a + 1", "ends too soon"),
        ("", "ends too soon"),
        ("Energy (GeV)", "backticks"),
        ("lepton pt", "backticks"),
        ("__import__('os').system('true')", "Cannot read"),
        ("A + 1", "Did you mean 'a'"),
        ("v", r"Jet_pt\[0\]"),
        ("v > 1", r"Sum\$"),
        ("a[0]", "not a list"),
        ("a + 'x'", "number is needed"),
        ("a == 'x'", "compares numbers"),
        ("Sum$(Alt$(u, 5) * v)", "same length"),
        ("-" * 200 + "a", "levels of nesting"),
        ("abs(" * 3000 + "a" + ")" * 3000, "levels of nesting"),
        ("a" * 20_001, "characters"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_explained(text, says):
    with pytest.raises(Error, match=says):
        numbers(text, **EVENT)


@pytest.mark.slow
def test_long_flat_expressions_and_the_deepest_allowed_are_evaluated():
    assert_numbers(" + ".join(["a"] * 3000), [6000], **EVENT)
    assert_numbers(" && ".join(["a>1"] * 2000), [1], **EVENT)
    assert_numbers("Sum$(Iteration$*0*v + " * 45 + "0" + ")" * 45, [0], **EVENT)
    assert_numbers("Max$(" * 99 + "v" + ")" * 99, [3], **EVENT)


@pytest.mark.parametrize(
    "events", [{"a": [1], "b": [1, 2]}, {"a": 1.0}, pd.DataFrame([[1, 2]], columns=["a", "a"])]
)
def test_a_malformed_table_is_refused(events):
    with pytest.raises(Error, match="'a'"):
        Table.of(events)


def test_a_plain_column_is_not_copied_and_imports_nothing_heavy():
    script = """if True:
        import sys, numpy
        from mvakit.expressions import Table, parse
        x = numpy.ones(3, "f4")
        assert parse("x").numbers(Table.of({"x": x})) is x
        assert not {"awkward", "pandas", "lark"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
