import errno

import pytest
from numba.core.caching import IndexDataCacheFile

from mvakit.runtime import jit


def double(value):
    return 2 * value


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path


def hits():
    kernel = jit.kernel(double)
    assert kernel(21) == 42
    return kernel.stats.cache_hits.total()


@pytest.mark.slow
def test_a_kernel_is_compiled_once(cache):
    assert [hits(), hits()] == [0, 1]


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.slow
def test_a_damaged_cache_is_written_again(cache, ending):
    hits()
    (file,) = cache.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:40])
    assert [hits(), hits()] == [0, 1]


def test_code_saved_under_another_signature_is_not_run(cache):
    kernel = jit.kernel(double)
    kernel(1), kernel(1.5)
    for_integers, for_floats = sorted(cache.rglob("*.nbc"))
    for_integers.write_bytes(for_floats.read_bytes())
    assert hits() == 0


def test_kernels_run_when_the_disk_is_full(cache, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert [hits(), hits()] == [0, 0]


def test_kernels_run_when_there_is_nowhere_to_write(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache / "file" / "cache"))
    assert [hits(), hits()] == [0, 0]


def test_a_change_to_an_imported_helper_renews_the_cache(tmp_path, monkeypatch):
    package = tmp_path / "mvakit"
    package.mkdir()
    (package / "user.py").write_text("from mvakit import (\n    other,\n    helper,\n)\n")
    monkeypatch.setattr(jit, "_SOURCES", tmp_path)
    monkeypatch.setattr(jit, "_source", jit._source.__wrapped__)

    def hash_after(name, text):
        (package / name).write_text(text)
        return jit._source_hash.__wrapped__("mvakit.user")

    first = hash_after("helper.py", "STEP = 1")
    assert hash_after("unrelated.py", "STEP = 1") == first
    assert hash_after("helper.py", "STEP = 2") != first
