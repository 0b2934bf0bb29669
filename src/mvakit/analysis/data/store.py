"""Moving events that do not fit in memory to the disk, or refusing them before the system does."""

import numpy as np

from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.runtime import memory

_MOST_BYTES_IN_MEMORY = 1.5e9  # containers and batch systems may allow less than the machine has
_COPIES = 5  # an analysis needs up to this many times the bytes of its events
_SLAB_BYTES = 4 * memory.SMALLEST_ON_DISK
_FEWER_EVENTS = (
    'name fewer features, or train on a share of the events with a selection such as "Entry$ % 10 '
    '== 0".'
)


class EventStore:
    """Keeps the events in memory while they are few, and from then on in temporary files."""

    def __init__(self, on_cluster: bool) -> None:
        self.on_disk, self._on_cluster = False, on_cluster
        self._most_in_memory = min(_MOST_BYTES_IN_MEMORY, memory.available_bytes() / _COPIES)
        self._room, self._held = memory.available_bytes(), 0
        self._slab = np.empty(0, np.uint8)

    def expect(self, n_bytes: int) -> None:
        """Prepare for so many bytes of events in all, or refuse them."""
        if not self.on_disk and n_bytes > self._most_in_memory and not self._on_cluster:
            if (room := memory.disk_bytes()) > _COPIES * n_bytes:
                self.on_disk, self._room = True, room
            self._most_in_memory = np.inf
        if 2 * n_bytes > self._room:
            advice = f"Set TMPDIR to a disk with {_COPIES * n_bytes / 1e9:.2f} GB free, ask"
            if self._on_cluster:
                advice = (
                    "Dask's workers cannot use temporary files, so leave out the scheduler, ask"
                )
            raise Error(
                f"Holding the events needs about {2 * n_bytes / 1e9:.2f} GB of memory, but "
                f"{self._room / 1e9:.2f} GB are free. {advice} for more memory, {_FEWER_EVENTS}"
            )

    def add(self, n_bytes: int) -> None:
        self._held += n_bytes
        self.expect(self._held)

    def moved(self, array: Array) -> Array:
        """A copy in a file, which many small arrays share."""
        if len(self._slab) < array.nbytes:
            self._slab = memory.empty((max(_SLAB_BYTES, array.nbytes),), np.uint8, on_disk=True)
        copy = self._slab[: array.nbytes].view(array.dtype).reshape(array.shape)
        copy[...] = array
        self._slab = self._slab[array.nbytes + -array.nbytes % 8 :]
        return copy


def check_training_memory(needed: int, on_disk: bool, can_use_disk: bool) -> None:
    if needed > (
        free := memory.available_bytes() + (memory.disk_bytes() if on_disk and can_use_disk else 0)
    ):
        advice = (
            "Use bdt alone, which trains from the disk, ask" if on_disk > can_use_disk else "Ask"
        )
        raise Error(
            f"Training needs about {needed / 1e9:.2f} GB of memory, but {free / 1e9:.2f} GB are "
            f"free. {advice} for more memory, {_FEWER_EVENTS}"
        )
