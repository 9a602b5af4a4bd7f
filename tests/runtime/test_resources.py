import time
from dataclasses import replace

import pytest
from threadpoolctl import threadpool_limits

from twinsvm.runtime import blas
from twinsvm.runtime.memory import MemoryLimitError, require_memory
from twinsvm.runtime.resources import open_resources


def test_thread_count_defaults_to_caller_blas_limit():
    with threadpool_limits(1, "blas"), open_resources(None) as outer, open_resources(None) as inner:
        assert outer.pool.thread_count == inner.pool.thread_count == 1


def test_thread_count_follows_environment_if_blas_is_undetected(monkeypatch):
    monkeypatch.setattr(blas, "_find_blas_libraries", lambda: {False: [], True: []})
    monkeypatch.setattr(blas, "count_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "3")
    with open_resources(None) as resources:
        assert resources.pool.thread_count == 3


@pytest.mark.parametrize(
    ("thread_count", "task_count", "expected"), [(64, 2, 600), (1, 6, 1200), (3, 6, 400)]
)
def test_map_with_budgets_divides_memory_among_concurrent_tasks(thread_count, task_count, expected):
    with open_resources(thread_count, memory=1200) as resources:
        budgets = resources.map_with_budgets(lambda _, task: task.memory, range(task_count))
    assert budgets == [expected] * task_count


def test_map_with_budgets_retries_large_task_alone():
    def get_budget(required_bytes, task_resources):
        require_memory(required_bytes, task_resources.memory, "The task", "")
        return task_resources.memory

    with open_resources(2, memory=1000) as resources:
        assert resources.map_with_budgets(get_budget, [100, 800, 100]) == [500, 1000, 500]
        with pytest.raises(MemoryLimitError):
            resources.map_with_budgets(get_budget, [100, 1001])


def test_deadline_applies_only_to_modified_copy():
    with open_resources(2) as resources:
        with pytest.raises(TimeoutError):
            replace(resources, deadline=time.monotonic() - 1).map(abs, [1, 2])
        assert resources.map(abs, [-1, 2]) == [1, 2]
