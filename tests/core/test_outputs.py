import errno
import os
import tempfile

import pytest

from mvakit import Error
from mvakit.runtime.outputs import atomic_write, temporary_folder


def test_a_file_appears_only_when_it_is_whole(tmp_path):
    path = tmp_path / "new" / ("é" * 120)
    with atomic_write(path) as partial:
        partial.write_text("all")
        assert not path.exists()
    assert path.read_text() == "all"
    assert list(path.parent.iterdir()) == [path]


def test_a_file_is_replaced_only_with_force(tmp_path):
    path = tmp_path / "out"
    with pytest.raises(Error, match="--force"), atomic_write(path) as partial:
        partial.write_text("ours")
        path.write_text("written meanwhile")
    assert path.read_text() == "written meanwhile"
    with atomic_write(path, force=True) as partial:
        partial.write_text("ours")
    assert path.read_text() == "ours"


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "full"), Error), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_fault_leaves_the_earlier_file_and_nothing_else(tmp_path, fault, raised):
    path = tmp_path / "out"
    path.write_text("earlier")
    with pytest.raises(raised), atomic_write(path, force=True) as partial:
        partial.write_text("half")
        raise fault
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_not_even_force_replaces_a_folder_or_a_device(tmp_path, make):
    make(tmp_path / "out")
    with pytest.raises(Error, match="folder or a device"), atomic_write(tmp_path / "out", True):
        pass


def test_a_full_temporary_folder_is_not_taken_for_the_outputs_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with (
        pytest.raises(Error, match=f"temporary files in {tmp_path}: No space.*TMPDIR"),
        atomic_write(tmp_path / "out"),
        temporary_folder(),
    ):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", lambda: [str(tmp_path / "absent")])
    with pytest.raises(Error, match=r"temporary files.*TMPDIR"), atomic_write(tmp_path / "out"):
        tempfile.gettempdir()
