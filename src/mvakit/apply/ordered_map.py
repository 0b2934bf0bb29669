"""Process two chunks at a time, so that the cores stay busy while one is read or written."""

from collections.abc import Callable, Iterator
from itertools import islice
from threading import Event, Lock
from typing import TypeVar

from mvakit.runtime import threads

T = TypeVar("T")
R = TypeVar("R")


def map_in_order(work: Callable[[T], R], items: Iterator[T], sink: Callable[[R], None]) -> None:
    """Call `sink(work(item))` for each item, with the calls of `sink` in the order of `items`.

    Two workers get half of the threads each. Both can be in `work` at once, but only one at a time
    reads from `items`, and only one calls `sink`.
    """
    half = threads.count() // 2
    thread_counts = [n_threads for n_threads in (threads.count() - half, half) if n_threads]
    with threads.limit(thread_counts[0]):  # a reader fixes its thread count when it starts
        first = list(islice(items, 1))
    if first:  # it is often the only item, so it gets all the threads
        sink(work(first.pop()))

    numbered, next_index = enumerate(items), 0
    ready: dict[int, R] = {}
    read_lock, write_lock, stopped = Lock(), Lock(), Event()

    def process_next() -> bool:
        nonlocal next_index
        with read_lock:
            if stopped.is_set() or (numbered_item := next(numbered, None)) is None:
                return False
        ready[numbered_item[0]] = work(numbered_item[1])
        with write_lock:
            while next_index in ready:
                sink(ready.pop(next_index))
                next_index += 1
        return True

    def worker(n_threads: int) -> None:
        try:
            with threads.limit(n_threads):
                while process_next():
                    pass
        finally:
            stopped.set()

    threads.parallel(worker, thread_counts)
