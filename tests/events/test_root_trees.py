"""Trees as ROOT itself writes them."""

from pathlib import Path

import numpy as np
import pytest
from event_files import read, write

from mvakit import Error
from mvakit.events import Damaged, describe, open_events, source

FILES = Path(__file__).parent / "root_files"


def test_a_friend_with_an_index_is_looked_up_by_it():
    events = open_events(FILES / "indexed_main.root", friends=[FILES / "indexed_friend.root"])
    assert read(events, ["y"]) == {"y": [0, 10, 20, 30, 40, 50]}


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ({"a": [1, 1, 2, 2], "b": [0, 1, 0, 1]}, [10, 11, 20, 21]),
        ({"a": [2, 2, 1], "b": [1, 1, 0]}, [21, 21, 10]),
        ({"x": [0, 0, 0, 0]}, [21, 10, 20, 11]),
    ],
)
def test_an_index_of_any_two_columns_is_used_where_the_main_tree_has_them(main, expected):
    events = open_events(main, friends=[FILES / "run_event_index.root"])
    assert read(events, ["y"]) == {"y": expected}


def test_a_reshuffled_friend_needs_a_key_or_the_users_word():
    main, friend = {"x": np.zeros(4)}, FILES / "reshuffled.root"
    with pytest.raises(Error, match=r"reshuffled.*`by`"):
        open_events(main, friends=[friend])
    assert read(main, ["y"], friends=[{"file": friend, "by": []}]) == {"y": [3, 0, 2, 1]}
    with pytest.raises(Error, match=r"reshuffled.*`by: \[\]`"):
        open_events(friend, friends=[main])
    assert read(friend, ["x"], friends=[{"file": main, "by": []}]) == {"x": [0] * 4}


@pytest.mark.parametrize("ending", ["root", "parquet", "csv"])
def test_ids_that_both_files_have_line_a_friend_up(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(source, "CHUNK_EVENTS", 2)
    main = {"run": np.array([1, 1, 1, 2, 2]), "eventNumber": 2**60 + np.array([0, 1, 2, 0, 1])}
    order = np.array([0, 1, 4, 2, 3])
    shuffled = {name: values[order] for name, values in main.items()} | {"y": order}
    events = open_events(main, friends=[write(tmp_path / f"friend.{ending}", shuffled)])
    assert read(events, ["y"], 0, 2)["y"] + read(events, ["y"], 2, 5)["y"] == [0, 1, 2, 3, 4]


def test_repeated_ids_are_accepted_in_order_and_other_ids_are_refused():
    main = {"event": [7, 7, 8]}
    assert read(main, ["y"], friends=[main | {"y": [1, 2, 3]}]) == {"y": [1, 2, 3]}
    with pytest.raises(Error, match=r"1 of the 3 rows.*event = 8.*by: \[\]"):
        read(main, ["y"], friends=[{"event": [5, 6, 7], "y": [1, 2, 3]}])


def test_a_tree_without_branches_gives_no_events_whatever_is_asked():
    empty = FILES / "no_branches.root"
    assert read(empty, ["x"]) == read(empty, ["x"], friends=[empty]) == {"x": []}


def test_brackets_stay_in_a_name_where_they_tell_branches_apart():
    events = open_events(FILES / "bracket_names.root")
    columns = read(events)
    assert list(columns) == ["pt[0]", "pt[1]", "E[GeV]", "E[MeV]", "m"]
    assert columns["pt[0]"] != columns["pt[1]"]
    with pytest.raises(Error, match=r"backticks: `pt\[0\]`"):
        read(events, ["pt"])
    assert read(FILES / "objects.root", ["pair", "pair[2]"], stop=1) == {
        "pair": [[3, 4]],
        "pair[2]": [[3, 4]],
    }


def test_members_of_split_objects_have_roots_names_and_their_whole_paths():
    events = open_events(FILES / "split_vectors.root")
    names = ["lep1.fCoordinates.fPt", "lep1.fCoordinates.fCoordinates.fPt"]
    assert names[0] in events.schema
    assert read(events, names) == {name: [7, 14, 21] for name in names}
    names = ["p.fCoordinates.fPt", "q.fCoordinates.fPt", "fCoordinates.fPt"]
    assert read(FILES / "objects.root", names) == {name: [5, 5] for name in names}


@pytest.mark.parametrize(
    ("file", "broken", "reason"),
    [
        ("unfilled_branch.root", "unfilled", "filled 0 times, not 5"),
        ("objects.root", "v.fNrows", "cannot decode"),
        ("objects.root", "v.fElements", "cannot decode"),
    ],
)
@pytest.mark.slow
def test_one_unreadable_branch_does_not_make_a_file_damaged(file, broken, reason):
    events = open_events(FILES / file)
    columns = describe(events).columns
    assert columns["a"].n_values == events.n_entries
    assert reason in columns[broken].column.refusal
    assert events.schema[broken].kind != "number"  # and so is no default feature
    with pytest.raises(Error, match=reason) as caught:
        read(events, [broken])
    assert not isinstance(caught.value, Damaged)


def test_the_first_of_two_branches_with_one_name_is_read_and_the_user_is_told():
    events = open_events(FILES / "objects.root")
    assert read(events, ["a"]) == {"a": [1, 1]} and "same name" in events.layout


def test_a_cycle_number_chooses_a_version_of_the_tree():
    path = FILES / "objects.root"
    assert [open_events(path, tree).n_entries for tree in ("t;1", "t;2", "t")] == [1, 2, 2]
    with pytest.raises(Error, match="no tree 't;3', only 't;2', 't;1'"):
        open_events(path, "t;3")
