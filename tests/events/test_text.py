import bz2
import gzip
import lzma
import re

import fuzz_events
import numpy as np
import pyarrow as pa
import pytest
from event_files import read
from hypothesis import given, settings
from hypothesis import strategies as st

from mvakit import Error
from mvakit.events import Damaged, lines, open_events, parse_layout
from mvakit.events.digit_groups import without_groups
from mvakit.events.lines import bytes_of, strings_of
from mvakit.expressions import parse

CLEAN = "pt,n,kind\n1250.5,1,sig\n-0.25,2,bkg\n,3,sig\n"
EVENTS = {"pt": [1250.5, -0.25, None], "n": [1, 2, 3], "kind": ["sig", "bkg", "sig"]}
BODY = CLEAN.partition("\n")[2]
ALIGNED = "     pt  n  kind\n 1250.5  1  sig\n  -0.25  2  bkg \n    nan  3\tsig\n"

FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1250.5", '"1250,5"').replace("-0.25", '"-0,25"'),
    "thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "german thousands": "pt;n;kind\n1.250,5;1;sig\n-0,25;2;bkg\n;3;sig",
    "aligned": ALIGNED,
    "aligned with a rule": ALIGNED.replace("kind\n", "kind\n-------  -  ----\n"),
    "aligned with a title": "Three word title\n" + ALIGNED,
    "branch list": "pt/F:n/I:kind/C\n" + ALIGNED.partition("\n")[2],
    "spaces after commas": CLEAN.replace(",", ", ").replace("sig", '"sig"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "comments": '# 5" tube, run 1\n' + CLEAN.replace("\n-", "\n# 1,2,three\n-") + "# end\n",
    "commented header": "# made by hand\n# " + CLEAN,
    "commented header with a label": "# Columns: pt, n, kind\n" + BODY,
    "commented header and units": "# pt n kind\n# [GeV] 1 -\n" + BODY,
    "geant4": "#class tools::wcsv::ntuple\n#title Hits\n#separator 44\n#vector_separator 59\n"
    "#column double pt\n#column int n\n#column std::string kind\n" + BODY,
    "sextractor": "#   1 pt   Momentum [GeV]\n#   2 n   A count\n#   3 kind\n" + BODY,
    "a comment for each column": "# Column 1: pt (GeV)\n# Column 2: n\n# Column 3: kind\n" + BODY,
    "an event commented out": CLEAN + "#7.5,4,sig\n# 7.5,4,sig\n#TODO\n####\n",
    "title": "Run 12, second pass\n\n" + CLEAN,
    "padded title": "Run,12,\nSelected events,,\n,,\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": "pt,n,kind\nGeV,-,\n" + BODY,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas below the header": "pt,n,kind\n" + BODY.replace("\n", ",\n"),
    "trailing comma in the header": "pt,n,kind,\n" + BODY,
    "header repeated": CLEAN.replace("\n-", "\npt,n,kind\n-"),
    "all quoted": "".join('"' + row.replace(",", '","') + '"\n' for row in CLEAN.splitlines()),
    "other spellings": "pt,n,kind\n1.2505D+03,+1,sig\n−.25,2,bkg\n#N/A,3,sig\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="events.csv"):
        (path := tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return save


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_events_of_a_clean_file(saved, form):
    assert read(saved(FORMS[form])) == EVENTS


@pytest.mark.parametrize(("packer", "ending"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_packed_text_is_read_and_a_cut_is_noticed(saved, packer, ending):
    packed = packer.compress(CLEAN.encode())
    assert read(saved(packed, f"a.csv.{ending}")) == EVENTS
    with pytest.raises(Damaged, match=r"b\.csv"):
        read(saved(packed[:-9], f"b.csv.{ending}"))


@pytest.mark.parametrize("top", ["", "A title\n", "# note\n", "a,b,c\n"])
def test_columns_names_a_file_without_losing_its_first_event(saved, top):
    assert read(saved(top + BODY), columns=["pt", "n", "kind"]) == EVENTS


def test_the_layout_is_stated(saved):
    assert open_events(saved("Title\n" + FORMS["decimal commas"])).layout == (
        "Text separated by semicolons; decimal commas; names on line 2; "
        "skipped as titles or units: line 1."
    )


@pytest.mark.parametrize(
    ("text", "key", "layout", "events"),
    [
        ("a;b\n1,234;2\n", "decimal", {"decimal": ","}, {"a": [1.234], "b": [2]}),
        ("a;b\n1,234;2\n", "thousands", {"thousands": ","}, {"a": [1234], "b": [2]}),
        ("0,1\n0.5,2\n", "header", {"header": True}, {"0": [0.5], "1": [2]}),
        ("x\n1,5\n2,5\n", "separator", {"separator": ";"}, {"x": [1.5, 2.5]}),
        ("k,x\na,1\n#b,2\n", "comment", {"comment": ""}, {"k": ["a", "#b"], "x": [1, 2]}),
        ("k,x\n#b,2\na,1\n", "comment", {"comment": "#"}, {"k": ["a"], "x": [1]}),
        ("x,y\n1,2\n#NV,3\n", "comment", {"comment": "#"}, {"x": [1], "y": [2]}),
        ("k,x\n#1,2\n#2,3\n", "comment", {"comment": ""}, {"k": ["#1", "#2"], "x": [2, 3]}),
        ("k,x\na,1\nTotal,1\n", "comment=Total", {"comment": "Total"}, {"k": ["a"], "x": [1]}),
        ("x\n1\n?\n2\n", "missing", {"missing": "?"}, {"x": [1, None, 2]}),
        ("µ\n1\n".encode("latin-1"), "encoding", {"encoding": "latin-1"}, {"µ": [1]}),
        ("µ\n1\n".encode("utf-16"), "encoding", {"encoding": "utf-16"}, {"µ": [1]}),
        ("2\n\nx,y\n1,2\n3,4\n", None, {"skip_rows": 2}, {"x": [1, 3], "y": [2, 4]}),
    ],
)
def test_doubt_names_the_key_that_settles_it(saved, text, key, layout, events):
    if key:
        with pytest.raises(Error, match=key):
            read(saved(text))
    assert read(saved(text), layout=layout) == events


@pytest.mark.parametrize(
    ("text", "options", "says"),
    [
        ("a,b\n1,2\n\n# c\n3,oops\n", {}, r"events\.csv, in 'b'.*line 5.*'oops'"),
        ("a,b\noops,s\n1,b\n2,s\n", {}, "line 2.*'oops'"),
        ("a b\noops s\n1 b\n2 s\n", {}, "line 2.*'oops'"),
        ("1,oops,3\n4,5,6\n7,8,9\n", {"columns": ["a", "b", "c"]}, "line 1.*'oops'"),
        ("a,b\n(1.5),1\n(2.5),1\n3,1\n", {}, r"line 2.*'\(1.5\)'"),
        ("a;b\n0,5;1\n0,7;1\n1.25;2\n", {}, "line 4.*'1.25'"),
        ("a,b\n1,2\n3\n4,5\n", {}, "line 3 has 1 values, not 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", {}, "line 3 has 3 values, not 2"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "Line 1 has 2 names.*3 values"),
        ("a,a\n1,2\n", {}, "Two columns are called 'a'"),
        ('a,b\n1,"x\n2,y\n', {}, "line 2 is never closed"),
        ("1,2\n", {"columns": ["a"]}, "1 names.*2 values"),
        ("1,2\n", {"names": ["a"]}, "no header.*--columns"),
        ("# nothing\n", {}, "no table"),
        (CLEAN, {"layout": {"seperator": ";"}}, "Did you mean 'separator'"),
        (CLEAN, {"layout": {"encoding": "rot13"}}, "encoding cannot be"),
        (CLEAN, {"tree": "Events"}, "no use for `tree`"),
    ],
)
def test_a_fault_is_named(saved, text, options, says):
    with pytest.raises(Error, match=says):
        read(saved(text), **options)


@pytest.mark.parametrize("code", ["#DIV/0!", "#VALUE!", "#NAME?", "#REF!", "#WERT!", "#¡NUM!"])
@pytest.mark.parametrize("row", ["{},2.5", "2.5,{}", "{0}\t{0}", "{} 2.5", "{}"])
@pytest.mark.parametrize("line", [2, 4])
@pytest.mark.slow
def test_a_spreadsheets_error_is_reported_in_any_column(saved, code, row, line):
    rows = [row.replace("2.5", "y").format("x").replace("x\tx", "x\ty"), *[row.format(1.5)] * 3]
    rows[line - 1] = row.format(code)
    with pytest.raises(Error, match=f"A number is needed, but at line {line} "):
        read(saved("\n".join(rows)))


def test_geant4s_own_words_are_never_taken_for_names(saved):
    top = "#separator 44\n#column int id\n#column std::vector<double> edep\n"
    assert read(saved(top + "1,0.5;1.5;2.5;3\n")) == {"id": [1], "edep": ["0.5;1.5;2.5;3"]}
    assert list(open_events(saved(top + "1,2,3\n")).schema) == ["column1", "column2", "column3"]
    assert open_events(saved(top)).n_entries == 0


def test_a_late_fraction_in_a_column_of_integers_is_kept(saved):
    assert read(saved("x\n" + "100000\n" * 400_000 + "0.4\n"))["x"][-2:] == [100_000, 0.4]


@pytest.mark.slow
def test_stray_text_far_down_names_its_line_unless_it_is_not_selected(saved):
    source = open_events(saved("ok,x\n" + "1,2.5\n" * 400_000 + "0,broken\n"))
    *_, table = source.chunks(["ok", "x"])
    with pytest.raises(Error, match=r"line 400002.*'broken'"):
        parse("x").numbers(table)
    assert set(parse("x").numbers(table.take(parse("ok").passes(table)))) == {2.5}


def test_long_ids_truth_values_and_words_like_na_survive(saved):
    path = saved("id,ok,kind\n18446744073709551615,True,NA\n9007199254740993,false,b\n,,c\n")
    assert read(path) == {
        "id": [2**64 - 1, 2**53 + 1, None],
        "ok": [True, False, None],
        "kind": ["NA", "b", "c"],
    }


def test_a_long_id_with_a_plus_sign_is_exact(saved):
    assert read(saved("id\n+9007199254740993\n-5\n")) == {"id": [2**53 + 1, -5]}


def test_the_index_that_pandas_writes_is_no_feature(saved):
    schema = open_events(saved(",x\n0,1.5\n1,2.5\n")).schema
    assert {name: column.kind for name, column in schema.items()} == {
        "column1": "other",
        "x": "number",
    }


def test_quoted_cells_span_lines_and_blocks(saved, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 7)
    path = saved('x,note\n1,"a,\n\n# ""b"""\n2,5" tube\n3,c\n')
    assert read(path) == {"x": [1, 2, 3], "note": ['a,\n\n# "b"', '5" tube', "c"]}
    assert read(path, ["x"], 1, 2) == {"x": [2]}


def test_an_endless_line_is_refused(saved):
    with pytest.raises(Error, match="bytes in a line"):
        open_events(saved("1," * (9 << 20)))


def test_flags_give_a_layout():
    assert parse_layout(["separator=tab", "comment="]) == {"separator": "tab", "comment": ""}
    with pytest.raises(Error, match="KEY=VALUE"):
        parse_layout(["tab"])


@st.composite
def tables(draw):
    """Events, their text in some untidy form, and the names if it has no header."""
    numbers = st.none() | st.integers(-9999, 9999) | st.floats(-1e5, 1e5).map(lambda x: round(x, 2))
    length, sign = draw(st.integers(2, 6)), draw(st.sampled_from(",;\t "))
    events = {"n": draw(st.lists(st.integers(2, 99), min_size=length, max_size=length))}
    for name in draw(st.lists(st.sampled_from(["pt", "m", "E_T"]), unique=True, min_size=1)):
        events[name] = draw(st.lists(numbers, min_size=length, max_size=length))
    events["kind"] = [draw(st.sampled_from(["s", "b", "tt H"])) for _ in range(length)]
    names = draw(st.permutations(list(events)))
    decimal = draw(st.sampled_from(".,")) if sign != "," else "."

    def cell(value):
        text = ("NaN" if sign == " " else "") if value is None else str(value).replace(".", decimal)
        return f'"{text}"' if sign in text else text

    rows = [sign.join(cell(events[name][k]) for name in names) for k in range(length)]
    headed = draw(st.booleans())
    top = draw(st.sampled_from([[], ["Selected events"], ["# Run 7; good", ""], ["Run 7 of 2024"]]))
    text = draw(st.sampled_from(["\n", "\r\n", "\n\n"])).join(
        top + [sign.join(names)] * headed + rows
    )
    return events, text, None if headed else names


@settings(max_examples=120)
@given(tables())
@pytest.mark.slow
def test_an_untidy_table_is_read_right_or_refused(tmp_path_factory, case):
    events, text, columns = case
    (path := tmp_path_factory.getbasetemp() / "untidy.csv").write_bytes(text.encode())
    try:
        found = read(path, columns=columns)
    except Error:
        assert "Run 7 of 2024" in text or "Selected" in text  # only a title can cause doubt here
    else:
        assert found == events


@pytest.mark.slow
def test_random_text_gives_events_or_errors():
    outcomes = fuzz_events.text_tables(600, seed=0)
    assert outcomes["result"] > 100 and outcomes["error"] > 100


@pytest.mark.slow
def test_real_tables_agree_with_pandas(shared):
    import pandas as pd

    for name in "higgsml/train_sml_sig.csv", "cms/Zmumu_Run2011A_masses.csv":
        expected = pd.read_csv(shared / "data" / name, engine="pyarrow")
        assert read(shared / "data" / name) == expected.rename(columns=str.strip).to_dict("list")
    magic = shared / "data/magic/magic04.data"
    assert read(magic)["column1"] == np.loadtxt(magic, delimiter=",", usecols=0).tolist()


@given(st.lists(st.lists(st.sampled_from(["1", "0", "23", "'456", "'", ".", "-"])).map("".join)))
def test_signs_between_thousands_go_only_where_the_groups_are_of_three(cells):
    data, edges = bytes_of(pa.array(cells, pa.large_string()))
    expected = [
        re.sub(r"^-*[1-9]\d{0,2}('\d{3})+(?![\d'])", lambda m: m[0].replace("'", ""), cell)
        for cell in cells
    ]
    assert strings_of(*without_groups(data, edges, ord("'"))).to_pylist() == expected
