import signal
import sys
import threading
import time

import pytest

from twinsvm.runtime.resources import open_resources


def test_map_keeps_order_when_nested():
    with open_resources(3) as resources:
        table = resources.map(lambda i: resources.map(lambda j: 10 * i + j, range(7)), range(5))
    assert table == [[10 * i + j for j in range(7)] for i in range(5)]


def test_map_calls_function_once_per_item():
    """Without the GIL, threads that share an iterator receive some items twice."""
    calls, items = [], range(200_000)
    with open_resources(8) as resources:
        resources.pool.map(calls.append, items)
    assert sorted(calls) == list(items)


def test_map_accepts_no_items_when_nested():
    with open_resources(2) as resources:
        assert resources.map(lambda _: resources.map(abs, []), range(2)) == [[], []]


def test_map_raises_first_error_and_cancels_other_threads():
    results, both_started = [], threading.Barrier(2)

    def compute_reciprocal(item):
        time.sleep(0.005)
        results.append(1 / item)

    def run_nested_map(start):
        both_started.wait(timeout=60)
        resources.map(compute_reciprocal, range(start, start + 500))

    with pytest.raises(ZeroDivisionError), open_resources(2) as resources:
        resources.map(run_nested_map, [1, -3])
    assert len(results) < 250


def test_map_is_cancelled_by_any_exception_from_signal_handler():
    """The command line's SIGTERM handler raises SystemExit."""
    completed = []

    def run_item(item):
        if item == 10:
            signal.raise_signal(signal.SIGTERM)
        time.sleep(0.01)
        completed.append(item)

    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with pytest.raises(SystemExit), open_resources(2) as resources:
            resources.map(run_item, range(1000))
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    assert len(completed) < 200


def test_map_stays_usable_after_task_catches_nested_error():
    def sum_quotients(divisor):
        try:
            return sum(resources.map(lambda item: item // divisor, range(4)))
        except ZeroDivisionError:
            return None

    with open_resources(2) as resources:
        assert resources.map(sum_quotients, [1, 0, 2]) == [6, None, 2]
