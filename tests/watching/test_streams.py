import io
import os
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from commands import save_events, save_model

import mvakit
from mvakit.runtime.garbage import collector_paused


@pytest.fixture
def events(here):
    save_model()
    return save_events("a.parquet", 60).rename(columns={"score": "expected"})


def watch(source, until_idle=None, **keys):
    keys |= {"source": source, "models": {"score": "model.mva"}, "keep": "event"}
    return mvakit.watch(keys, "out", until_idle=until_idle)


def check(events):
    found = pd.read_parquet("out/scores")
    assert found.event.tolist() == events.event.tolist()
    np.testing.assert_allclose(found.score, events.expected, rtol=1e-6)


def pipe(monkeypatch, *parts, pause=0.0, stays_open=False):
    reading, writing = os.pipe()

    def write():
        for part in parts:
            os.write(writing, part)
            time.sleep(pause)
        os.close(writing)

    with open(reading, "rb") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        if stays_open:
            os.write(writing, b"".join(parts))
        else:
            threading.Thread(target=write).start()
        totals = watch("-", until_idle=0.1 if stays_open else None)
    if stays_open:
        os.close(writing)
    return totals


def test_any_kind_of_table_is_scored_before_the_next_is_asked_for(events):
    def tables():
        kinds = pd.DataFrame, pa.table, pa.record_batch, lambda part: part.to_dict("series")
        for k, kind in enumerate(kinds):
            yield kind(events[15 * k : 15 * k + 15].reset_index(drop=True))
            check(events[: 15 * k + 15])
            yield from (None, events[:0], {"wrong": [1]})

    assert watch(tables())["damaged"] == 4


def test_an_iterator_of_nothing_ends_when_idle_and_a_first_mistake_is_raised(events):
    assert watch(iter(lambda: None, 0), until_idle=0.01)["events"] == 0
    with pytest.raises(mvakit.Error, match="Table 1 lacks the id 'event'"):
        watch([events[["a", "b"]], events])


@pytest.mark.parametrize("again_from", [0, 20, 30])
def test_events_that_come_again_after_a_restart_are_skipped(events, again_from):
    watch([events[:7], events[7:20], events[20:30]])
    watch(events[k : k + 4] for k in range(again_from, 60, 4))
    check(events)


def test_text_is_read_however_it_is_cut_and_only_bad_lines_are_set_aside(events, monkeypatch):
    lines = events.to_csv(index=False, sep=";", decimal=",").encode().splitlines(keepends=True)
    text = b"".join([b"# tonight\n", *lines[:40], b"1;2\n", *lines[40:]])
    totals = pipe(monkeypatch, text[:10], text[10:33], text[33:500], text[500:-1], pause=0.25)
    check(events)
    assert totals["damaged"] == 1 and Path("out/rejected.txt").read_text() == "1;2\n"
    assert pipe(monkeypatch, text, stays_open=True)["events"] == 60


def test_a_line_that_an_idle_pipe_has_not_finished_is_not_scored(events, monkeypatch):
    pipe(monkeypatch, events.iloc[:, :3].to_csv(index=False).encode()[:-3], stays_open=True)
    check(events[:-1])


@pytest.mark.parametrize("is_cut", [False, True])
def test_an_arrow_stream_is_scored_up_to_any_damage(events, monkeypatch, is_cut):
    table, sink = pa.table(events), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=20)
    totals = pipe(monkeypatch, sink.getvalue()[: -50 if is_cut else None])
    check(events[:40] if is_cut else events)
    assert totals["damaged"] == is_cut


@pytest.mark.slow
def test_memory_stays_flat(events):
    used = []

    def tables():
        for k in range(160):
            if k == 70:
                tracemalloc.start()
            if k in (90, 159):
                used.append(tracemalloc.get_traced_memory()[0])
            a, b = np.random.default_rng(k).random((2, 2000))
            yield {"a": a, "b": b, "event": np.arange(2000), "t": 100 * (k + b)}

    alert = {"on_region": "a < 0.5", "off_region": "a > 0.5", "alpha": 1, "windows": [10, 300]}
    try:
        with collector_paused():  # it runs seldom, so no input may wait for it to be freed
            watch(tables(), time="t", monitor={"events": 2000}, alert=alert)
    finally:
        tracemalloc.stop()
    assert used[1] - used[0] < 600_000  # the events take 4 MB
