"""Analyses whose arrays are in temporary files."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mvakit
from mvakit.analysis.data import store
from mvakit.runtime import memory

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")]

LARGE = memory.SMALLEST_ON_DISK // 8


def mapped_files(folder):
    return Path("/proc/self/maps").read_text().count(str(folder))


def test_what_is_taken_from_the_disk_stays_there_until_it_is_freed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    values = memory.joined([np.arange(LARGE, dtype=float)] * 3, on_disk=True)
    many, few = (memory.take(values, values < edge) for edge in (LARGE / 2, 2))
    assert [memory.is_on_disk(a) for a in (values[5:], many, few)] == [True, True, False]
    assert mapped_files(tmp_path) == 2 and not list(tmp_path.iterdir())
    np.testing.assert_array_equal(many, np.tile(np.arange(LARGE // 2), 3))
    del values, many
    assert mapped_files(tmp_path) == 0


def test_a_folder_without_room_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(mvakit.Error, match=r"absent.*Set TMPDIR"):
        memory.empty((LARGE,), float, on_disk=True)


@pytest.fixture
def analysis(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(memory, "disk_bytes", lambda: 1e10)
    monkeypatch.setattr(memory, "SMALLEST_ON_DISK", 1000)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    a, b = rng.normal(y, size=(2, len(y)))
    columns = {"a": a, "b": np.where(b > 2, np.nan, b), "m": b + a, "y": y, "w": a + 2}
    pd.DataFrame(columns).to_csv(tmp_path / "events.csv", index=False)
    return {
        "samples": [{"files": str(tmp_path / "events.csv"), "label_from": "y", "weight": "w"}],
        "features": ["a", "b"],
        "spectators": ["m"],
        "folds": 2,
        "methods": {"bdt": {"n_estimators": 5}},
        "systematics": {"scale": {"up": {"a": "1.1 * a"}}, "tilt": {"up": {"w": "w + 1"}}},
    }


def test_the_disk_changes_no_result(analysis, monkeypatch, capsys):
    in_memory = mvakit.train(analysis)
    monkeypatch.setattr(store, "_MOST_BYTES_IN_MEMORY", 1000)
    on_disk = mvakit.train(analysis, progress=True)
    assert "kept in temporary files" in capsys.readouterr().err
    pd.testing.assert_frame_equal(on_disk.scores, in_memory.scores)
    for key in "features", "correlations", "cut", "fit":
        np.testing.assert_equal(on_disk[key], in_memory[key])


def test_only_bdt_trains_from_the_disk(analysis, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    assert mvakit.train(analysis).methods["bdt"]["auc"] > 0.7
    with pytest.raises(mvakit.Error, match=r"methods.fisher.*Use bdt alone"):
        mvakit.train(analysis | {"methods": ["bdt", "fisher"]})
    monkeypatch.setattr(memory, "disk_bytes", lambda: 1000)
    with pytest.raises(mvakit.Error, match="Set TMPDIR"):
        mvakit.train(analysis)


def test_a_cluster_is_refused_by_name(analysis, monkeypatch, cluster):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    with pytest.raises(mvakit.Error, match="Dask's workers cannot use temporary files"):
        mvakit.train(analysis, scheduler=cluster)
