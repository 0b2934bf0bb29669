import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvakit import Error
from mvakit.runtime import threads


@pytest.fixture
def job(monkeypatch):
    """The cores found on a machine of 64, without the cache."""
    for name in threads._BATCH_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    return threads.cores.__wrapped__


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS"])
@pytest.mark.parametrize(("value", "cores"), [("4", 4), ("128", 64), ("0", 64), ("all", 64)])
def test_a_job_keeps_to_the_cores_of_its_batch_slot(job, monkeypatch, name, value, cores):
    monkeypatch.setenv(name, value)
    assert job() == cores


def test_limits_nest_and_end():
    before = threads.count()
    with threads.limit(3):
        with threads.limit(None):
            assert threads.count() == 3
        with threads.limit(-1):
            assert threads.count() == threads.cores()
    assert threads.count() == before


@pytest.mark.parametrize("number", [0, 1.5, "2"])
def test_a_senseless_number_of_threads_is_refused(number):
    with pytest.raises(Error, match="number of threads"), threads.limit(number):
        pass


def test_work_runs_on_as_many_threads_as_allowed_and_keeps_its_order():
    together = threading.Barrier(3, timeout=60)

    def work(item):
        together.wait()
        return item, threading.get_ident(), threads.count()

    with threads.limit(3):
        items, names, inner = zip(*threads.parallel(work, range(9)), strict=True)
    assert (items, len(set(names)), set(inner)) == (tuple(range(9)), 3, {1})


def test_a_failure_on_any_thread_reaches_the_caller():
    with threads.limit(3), pytest.raises(ZeroDivisionError):
        threads.parallel(lambda item: 1 / (item - 5), range(50))


@given(st.integers(0, 500), st.integers(1, 7), st.integers(1, 100))
def test_slices_cover_each_row_once(n_rows, n_threads, least):
    with threads.limit(n_threads):
        pieces = threads.over_rows(lambda rows: range(n_rows)[rows], n_rows, least)
    assert [row for piece in pieces for row in piece] == list(range(n_rows))
