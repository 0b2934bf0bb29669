"""What one job leaves for the next in the same process, such as the index of a shared friend.

Nothing is kept outside a `sharing` block, so nothing outlives the files that it was made from.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_batch: ContextVar[str | None] = ContextVar("batch", default=None)
_kept: dict[Hashable, tuple[str, object, Any]] = {}  # in each slot: a batch, a key and a value


@contextmanager
def sharing(batch: str) -> Iterator[None]:
    """Jobs that run under the same name share what they make. That of others is dropped."""
    if any(other != batch for other, _, _ in list(_kept.values())):
        forget()
    token = _batch.set(batch)
    try:
        yield
    finally:
        _batch.reset(token)


def reused(slot: Hashable, key: object, make: Callable[[], T]) -> T:
    """The value in this slot if it was made for the same key. Otherwise `make` replaces it."""
    if (batch := _batch.get()) is None:
        return make()
    kept = _kept.get(slot)
    if kept is None or kept[:2] != (batch, key):
        del kept  # so that both are never in memory at once
        _kept.pop(slot, None)
        kept = _kept[slot] = batch, key, make()
    return kept[2]


def forget() -> None:
    _kept.clear()
