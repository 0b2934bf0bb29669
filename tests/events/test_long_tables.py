"""A table with a row for each pulse, as lists. pandas' groupby is the twin."""

import pickle
import sqlite3
from itertools import pairwise

import h5py
import numpy as np
import pandas as pd
import pytest
from event_files import read, write
from hypothesis import given
from hypothesis import strategies as st

import mvakit
from mvakit import Error
from mvakit.events import long_table, open_events, source
from mvakit.events.keys import KeyIndex
from mvakit.events.parquet import ParquetSource
from mvakit.runtime import memory


def listed(events, rows, by="id", **options):
    return open_events(events, friends=[{"file": rows, "by": by, "as": "list"}], **options)


def grouped(events, rows, by, name):
    groups = {key: part[name].tolist() for key, part in rows.groupby(by)}
    return [groups.get(tuple(key), []) for key in events[by].itertuples(index=False)]


KEYS = st.lists(st.tuples(st.integers(-1, 1), st.sampled_from([0, 1, 2, 5, 2**62])), max_size=25)


@given(KEYS, KEYS, st.booleans(), st.booleans(), st.integers(1, 7), st.integers(0, 5))
def test_any_order_and_any_chunks_give_the_lists_of_groupby(a, b, sort_a, sort_b, chunk, start):
    events, rows = (
        pd.DataFrame(sorted(keys) if sort else keys, columns=["run", "id"], dtype="i8")
        for keys, sort in ((a, sort_a), (b, sort_b))
    )
    rows["t"] = np.arange(len(rows)) / 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "CHUNK_EVENTS", chunk)
        patch.setattr(long_table, "CHUNK_VALUES", 8)
        found = read(listed(events, rows, ["run", "id"]), ["t"], start)["t"]
    assert found == grouped(events, rows, ["run", "id"], "t")[start:]


@given(st.lists(st.sampled_from([0, 1, 2, 7, 2**40, 2**64 - 1]), min_size=2, max_size=30))
def test_the_index_ranks_keys_as_sorting_does(numbers):
    keys = list(pairwise(numbers))
    known = sorted(set(keys[::2]))
    index = KeyIndex(list(np.array(keys[::2], "u8").T))
    found = index.find(list(np.array(keys, "u8").T))
    assert found.tolist() == [known.index(key) if key in known else -1 for key in keys]


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]])
@pytest.mark.parametrize("ending", ["csv", "parquet", "fits", "root", "h5"])
def test_every_format_and_type_becomes_lists(tmp_path, monkeypatch, ending, order):
    monkeypatch.setattr(source, "CHUNK_EVENTS", 1)
    rows = {
        "id": np.array(["a", "a", "c", "c"], object),
        "q": np.array([1, 2, 3.5, 4]),
        "n": np.ma.array([1, 2, 3, 4], mask=[0, 0, 0, 1]),
        "kind": np.array(["x", "y", "z", "w"], object),
    }
    path = write(tmp_path / f"rows.{ending}", {name: a[order] for name, a in rows.items()})
    events = pickle.loads(pickle.dumps(listed({"id": ["a", "b", "c", "c"]}, path)))
    assert {name: c.kind for name, c in events.schema.items() if name != "id"} == dict.fromkeys(
        ["q", "n", "kind"], "list"
    )
    found = read(events)
    assert found["q"] == [[1, 2], [], [3.5, 4], [3.5, 4]]
    assert found["kind"] == [["x", "y"], [], ["z", "w"], ["z", "w"]]
    assert found["n"][2][0] == 3 and pd.isna(found["n"][2][1])


def test_rows_that_do_not_fit_in_memory_are_sorted_on_the_disk(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 0)
    monkeypatch.setattr(memory, "disk_bytes", lambda: 1e9)
    monkeypatch.setattr(memory, "SMALLEST_ON_DISK", 0)
    rows = {"id": [2, 1, 2], "xy": np.arange(6.0).reshape(3, 2)}
    assert read(listed({"id": [1, None, 2]}, rows), ["xy"])["xy"] == [
        [[2, 3]],
        [],
        [[0, 1], [4, 5]],
    ]


def test_sorted_tables_are_never_held_whole(monkeypatch):
    monkeypatch.setattr(long_table.ListFriend, "_load", None)
    rows = {"id": np.arange(300_000) // 7, "t": np.ones(300_000)}
    lengths = map(len, read(listed({"id": np.arange(42_000)}, rows), ["t"])["t"])
    assert set(lengths) == {7}


def test_the_advice_on_repeated_keys_works():
    friend = {"file": {"id": [1, 1], "t": [3, 4]}, "by": "id"}
    with pytest.raises(Error, match="`as: list`"):
        read(open_events({"id": [1]}, friends=[friend]))
    assert read(open_events({"id": [1]}, friends=[friend | {"as": "list"}]))["t"] == [[3, 4]]
    with pytest.raises(Error, match="needs `by`"):
        open_events({"id": [1]}, friends=[{"file": {"t": [1]}, "as": "list"}])


def test_public_pulses_and_tracks_equal_pandas(shared):
    path = shared / "data/neutrinos/prometheus-events.db"
    with sqlite3.connect(f"file:{path}?mode=ro", uri=True) as connection:
        truth, pulses = (
            pd.read_sql(f"SELECT * FROM {t}", connection) for t in ("mc_truth", "total")
        )
    friend = {"tree": "total", "by": ["event_no"], "as": "list"}
    found = read(open_events(path, "mc_truth", friends=[friend]))
    expected = {name: grouped(truth, pulses, ["event_no"], name) for name in pulses}
    assert found == expected | truth.to_dict("list")

    with h5py.File(path := shared / "data/neutrinos/km3net_numu.h5") as file:
        truth, tracks = (pd.DataFrame(file[name][:]) for name in ("event_info", "mc_tracks"))
    friend = {"tree": "mc_tracks", "by": ["event_id"], "as": "list"}
    found = read(open_events(path, "event_info", friends=[friend]), ["energy"])["energy"]
    assert found == grouped(truth, tracks, ["event_id"], "energy")


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "feature"), [({}, "y"), ({"as": "list"}, "Sum(y)")])
def test_a_friend_that_many_files_share_is_not_read_for_each(tmp_path, monkeypatch, keys, feature):
    ids = np.arange(600)
    write(tmp_path / "friend.parquet", {"id": ids, "y": ids % 2 + ids / 1e4})
    for k in range(30):
        write(tmp_path / f"part{k}.parquet", {"id": ids[k::30], "label": ids[k::30] % 2})
    reads, read_chunks = [], ParquetSource._read_chunks
    monkeypatch.setattr(
        ParquetSource, "_read_chunks", lambda s, *a: reads.append(s.name) or read_chunks(s, *a)
    )
    friend = {"file": str(tmp_path / "friend.parquet"), "by": ["id"], **keys}
    sample = {"files": str(tmp_path / "part*"), "label_from": "label", "friends": [friend]}
    results = mvakit.train({"samples": [sample], "features": [feature], "methods": ["fisher"]})
    assert results.methods["fisher"]["auc"] == 1
    assert reads.count(friend["file"]) < 10
