import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from event_files import read

from mvakit import Error
from mvakit.events import Damaged, open_events, source, trees


def database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def test_values_keep_their_types_and_null_is_missing(tmp_path):
    path = database(
        tmp_path / "a?b#c%20.db",
        """CREATE TABLE events (id INTEGER, x, n, kind TEXT, imported TEXT, raw BLOB);
        INSERT INTO events VALUES (9223372036854775807, 1, NULL, 'g', '1.5', x'00'),
            (-2, 0.5, 9007199254740993, NULL, '', NULL), (3, NULL, 4, 'h', '2e3', NULL);""",
    )
    assert read(path, ["id", "x", "n", "kind", "imported"]) == {
        "id": [2**63 - 1, -2, 3],
        "x": [1, 0.5, None],
        "n": [None, 2**53 + 1, 4],
        "kind": ["g", None, "h"],
        "imported": [1.5, None, 2000],
    }
    assert read(path, ["ID"], 1, 2, tree="EVENTS") == {"ID": [-2]}
    with pytest.raises(Error, match="binary objects"):
        read(path, ["raw"])


def test_text_among_numbers_is_reported(tmp_path):
    script = "CREATE TABLE t (x); INSERT INTO t VALUES (1), (2), ('failed')"
    with pytest.raises(Error, match="failed"):
        read(database(tmp_path / "a.db", script))


def test_names_stay_names(tmp_path):
    names = ["select", "a b", 'x" FROM t; --', "x` FROM t; --", "it's", "rowid", "1", "?"]
    quoted = ['"' + name.replace('"', '""') + '"' for name in names]
    script = "".join(
        f"CREATE TABLE {table} ({', '.join(quoted)}); INSERT INTO {table} VALUES (0,1,2,3,4,5,6,7);"
        for table in quoted
    )
    path = database(tmp_path / "a.db", script)
    assert trees(path) == names
    for table in names:
        assert read(path, tree=table) == {name: [k] for k, name in enumerate(names)}


@pytest.mark.parametrize("form", ["", "WITHOUT ROWID"])
def test_an_index_does_not_change_the_order_of_a_column(tmp_path, form):
    path = database(
        tmp_path / "a.db",
        f"""CREATE TABLE t (id INT, x, padding, PRIMARY KEY (id DESC)) {form};
        CREATE INDEX by_x ON t (x); INSERT INTO t VALUES (3, 20, 0), (2, 30, 0), (1, 10, 0);""",
    )
    assert read(path, ["x"]) | read(path, ["id"]) == {"x": [20, 30, 10], "id": [3, 2, 1]}


def test_a_write_ahead_log_is_read_and_nothing_is_written(tmp_path):
    script = "PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1)"
    path = database(tmp_path / "a.db", script)
    before, version = path.read_bytes(), open_events(path).fingerprint
    assert read(path) == {"x": [1]}
    assert (os.listdir(tmp_path), path.read_bytes()) == (["a.db"], before)
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("INSERT INTO t VALUES (2)")
        assert read(path) == {"x": [1, 2]}
        assert open_events(path).fingerprint != version


@pytest.mark.parametrize("lost", [1, 4096, 20_000])
def test_a_cut_database_is_damaged(tmp_path, lost):
    rows = ", ".join(f"({k + 0.1})" for k in range(3000))
    path = database(tmp_path / "a.db", f"CREATE TABLE t (x); INSERT INTO t VALUES {rows}")
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(Damaged, match=r"a\.db is damaged"):
        read(path)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("name", ["x", "θ"])
def test_a_structured_array_is_a_table(tmp_path, monkeypatch, name):
    monkeypatch.setattr(source, "CHUNK_EVENTS", 2)
    wide = [(f"a_long_name_{k}", "u1") for k in range(600)]
    fields = [(name, ">f4"), ("fit", [(name, "i8")]), ("image", "f8", (2,)), ("kind", "U3"), *wide]
    rows = np.zeros(5, np.dtype(fields, align=True))
    rows[name], rows["fit"][name], rows["image"], rows["kind"] = range(5), 2**62, [1, 2], "µ"
    np.save(path := tmp_path / "a.npy", rows)
    assert read(path, [name, f"fit.{name}", "image", "kind"], 2) == {
        name: [2, 3, 4],
        f"fit.{name}": [2**62] * 3,
        "image": [[1, 2]] * 3,
        "kind": ["µ"] * 3,
    }
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(Damaged, match="cut short"):
        open_events(path)


def test_an_array_without_names_or_with_pickles_is_refused(tmp_path):
    np.save(path := tmp_path / "a.npy", np.ones((3, 2)))
    with pytest.raises(Error, match=r"shape \(3, 2\), not a table.*numpy.savez"):
        open_events(path)
    np.save(path, np.zeros(1, [("x", object)]))
    with pytest.raises(Error, match="pickled"):
        open_events(path)
