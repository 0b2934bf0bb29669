"""Two chunks at a time, so that no core waits while one is read or written."""

from collections.abc import Callable, Iterator
from itertools import islice
from threading import Event, Lock
from typing import TypeVar

from mvakit import threads

T = TypeVar("T")
R = TypeVar("R")


def map_in_order(work: Callable[[T], R], items: Iterator[T], sink: Callable[[R], None]) -> None:
    """`sink(work(item))` for each item. Two lanes share the threads, and take turns at each end."""
    half = threads.count() // 2
    shares = [share for share in (threads.count() - half, half) if share]
    with threads.limit(shares[0]):  # a reader settles its own threads as it starts
        first = list(islice(items, 1))
    if first:  # it is often the only one, and gets all the threads
        sink(work(first.pop()))

    numbered, due = enumerate(items), 0
    ready: dict[int, R] = {}
    reading, writing, ended = Lock(), Lock(), Event()

    def step() -> bool:
        nonlocal due
        with reading:
            if ended.is_set() or (taken := next(numbered, None)) is None:
                return False
        ready[taken[0]] = work(taken[1])
        with writing:
            while due in ready:
                sink(ready.pop(due))
                due += 1
        return True

    def lane(share: int) -> None:
        try:
            with threads.limit(share):
                while step():
                    pass
        finally:
            ended.set()

    threads.parallel(lane, shares)
