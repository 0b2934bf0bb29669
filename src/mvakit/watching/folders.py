"""Follow the files that arrive in a folder.

The folder is listed again and again, because the notifications of the operating system miss what
another machine writes to a network file system.
"""

import fcntl
import glob
import os
import re
import signal
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from math import inf
from pathlib import Path

from mvakit.apply.jobs import digest
from mvakit.errors import Error
from mvakit.events import open_events
from mvakit.events.storage import is_packed, opened_once
from mvakit.watching.journal import Input
from mvakit.watching.marks import begins_with
from mvakit.watching.watcher import Watcher, in_keys

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 5.0  # with a file that looks unfinished, but no longer changes
_READERS = {".root": "root", ".h5": "hdf5", ".hdf5": "hdf5", ".csv": "text", ".txt": "text"}
_ENDINGS = re.compile(r"(?<=.)\.[^.]*?(\.(gz|bz2|xz))?$", re.IGNORECASE)


@dataclass
class _File:
    stamp: str
    since: float  # when it was first seen with this stamp
    is_done: bool
    error: Error | None = None
    last_open: float = -inf  # when a writer was last seen to have it open


class Folders:
    def __init__(self, watcher: Watcher, patterns: list[str]) -> None:
        self._watcher, self._journal, self._patterns = watcher, watcher.journal, patterns
        self._files: dict[str, _File] = {}
        self._last_change = time.monotonic()
        self.last_error: Error | None = None
        for pattern in patterns:  # so that the first file need not wait for its library
            if reader := _READERS.get(Path(pattern).suffix.lower()):
                import_module(f"mvakit.events.{reader}")

    def follow(self, until_idle: float | None) -> None:
        settle = self._watcher.settings.settle
        self._list()
        for path, file in self._files.items():  # these may have settled long ago
            with suppress(OSError):
                file.since -= min(max(time.time() - os.stat(path).st_ctime, 0), settle)
        if not self._files:
            self._watcher.progress.say("No file matches yet.")
        while True:
            start = time.monotonic()
            self._list()
            listed = time.monotonic()
            is_idle = until_idle is not None and start >= self._last_change + until_idle
            is_idle &= all(start - file.since >= settle for file in self._files.values())
            unfinished = [path for path, file in self._files.items() if not file.is_done]
            for path in sorted(unfinished, key=_natural):
                if start - (file := self._files[path]).since >= settle:
                    is_overdue = start - max(file.since, file.last_open) > _PATIENCE_SECONDS
                    self._try(path, file, is_overdue or is_idle)
            self._watcher.waiting = [path for path in unfinished if not self._files[path].is_done]
            if is_idle:
                return
            time.sleep(max(_POLL_SECONDS, 2 * (listed - start)))

    def _list(self) -> None:
        known, self._files = self._files, {}
        own = os.path.join(os.path.abspath(self._journal.folder), "")
        own_outputs = tuple(
            own + name for name in ("scores/", "log.jsonl", "status.html", "learned.")
        )
        for path in (
            os.path.abspath(path) for pattern in self._patterns for path in _matches(pattern)
        ):
            if path.startswith(own_outputs) or not (stamp := _stamp(path)):
                continue
            if path not in known or known[path].stamp != stamp:
                earlier = self._journal.latest_of(_stored(path))
                self._last_change = time.monotonic()
                known[path] = _File(
                    stamp, self._last_change, bool(earlier and earlier.stamp == stamp)
                )
            self._files[path] = known[path]

    def _try(self, path: str, file: _File, is_overdue: bool) -> None:
        if _stamp(path) != file.stamp:
            return
        if _is_open_for_writing(path):
            file.last_open, file.error = time.monotonic(), None
            return
        if not file.error:
            self._score(path, file, is_overdue)
        if file.error and is_overdue:
            file.is_done, self.last_error = True, file.error
            if self._journal.is_new_fault(digest(path, file.stamp, str(file.error))):
                self._watcher.log("damaged", in_keys(file.error), file=path)

    def _score(self, path: str, file: _File, is_overdue: bool) -> None:
        try:
            with opened_once(path):
                source = open_events(path, **self._watcher.settings.read_options)
                may_be_cut = not source.format and _ends_within_a_line(path)
                if may_be_cut and not is_overdue:
                    return
                earlier = next(
                    (e for e in self._earlier(path, file) if begins_with(source, e)), None
                )
                events = self._watcher.score(source, earlier.n_events if earlier else 0)
        except Error as error:
            file.error = error
            return
        if _stamp(path) != file.stamp:
            self._watcher.roll_back()
            return
        if earlier and earlier.n_events:
            events.first, events.last = earlier.first, events.last or earlier.last
        if may_be_cut:  # the line may yet be completed
            events.last = ""
        self._watcher.commit(
            events, _ENDINGS.sub("", Path(_stored(path)).name), _stored(path), file.stamp
        )
        file.is_done, self._last_change = True, time.monotonic()

    def _earlier(self, path: str, file: _File) -> list[Input]:
        """What this file may have been: itself before a change, or one that has been renamed."""
        renamed = [e for e in self._journal.with_stamp(file.stamp) if not os.path.exists(e.path)]
        return [*filter(None, [self._journal.latest_of(_stored(path))]), *renamed]


def _matches(pattern: str) -> list[str]:
    if os.path.isdir(pattern):
        return glob.glob(os.path.join(glob.escape(pattern), "*"))
    # The folders that exist are meant as they are spelled, even with brackets in their names.
    root = next(folder for folder in Path(pattern).parents if os.path.isdir(folder))
    rest = str(Path(pattern).relative_to(root))
    return [os.path.join(root, path) for path in glob.glob(rest, root_dir=root, recursive=True)]


def _stored(path: str) -> str:
    """A file's name need not be valid text."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _stamp(path: str) -> str:
    """Empty for what is no file, or no longer there."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return f"{status.st_size}:{status.st_mtime_ns}"
    return ""


def _natural(path: str) -> list[int | str]:
    """So that run9 comes before run10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split("([0-9]+)", path))]


def _is_open_for_writing(path: str) -> bool:
    """Linux refuses a lease on such a file. It can tell only of the user's own, local files."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    try:
        with open(path, "rb") as file:
            # A writer that comes just now is announced by a signal, and this one is ignored.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return _grants_leases(os.path.dirname(path))
    except OSError:
        pass
    return False


@lru_cache(maxsize=100)
def _grants_leases(folder: str) -> bool:
    """NFS refuses them in the same way whenever its server has not delegated the file."""
    import psutil

    place = os.path.join(os.path.realpath(folder), "")
    mounts = [
        m
        for m in psutil.disk_partitions(all=True)
        if place.startswith(os.path.join(m.mountpoint, ""))
    ]
    kind = max(mounts, key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    return not kind.startswith(("nfs", "cifs", "smb"))


def _ends_within_a_line(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        if not is_packed(file):
            file.seek(-1, os.SEEK_END)
            return file.read(1) not in b"\r\n\0"  # the last is for UTF-16
    return False
