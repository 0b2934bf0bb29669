import threading

import pytest

from mvakit.apply.ordered_map import map_in_order
from mvakit.runtime import threads


@pytest.mark.parametrize("size", [0, 1, 2, 500])
@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_every_result_arrives_once_and_in_order(size, n_threads):
    found = []
    with threads.limit(n_threads):
        map_in_order(str, iter(range(size)), found.append)
    assert found == list(map(str, range(size)))


def test_two_workers_share_the_threads_and_a_late_result_keeps_its_place():
    overtaken, found = threading.Event(), []

    def work(item):
        assert item != 1 or overtaken.wait(60)
        if item == 3:
            overtaken.set()
        return item, threads.count()

    with threads.limit(5):
        map_in_order(work, iter(range(4)), found.append)
    items, counts = zip(*found, strict=True)
    assert (items, counts[0], counts[1] + counts[2]) == ((0, 1, 2, 3), 5, 5)


@pytest.mark.parametrize("failing", ["reader", "work", "sink"])
def test_a_failure_anywhere_stops_both_workers(failing):
    def stage(name):
        return lambda item: item // (name != failing or item != 7)

    endless = map(stage("reader"), range(10**15))
    with threads.limit(2), pytest.raises(ZeroDivisionError):
        map_in_order(stage("work"), endless, stage("sink"))
