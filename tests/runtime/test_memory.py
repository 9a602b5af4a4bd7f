import pickle

import joblib
import pytest
from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_limits

from twinsvm.runtime.machine import get_total_memory
from twinsvm.runtime.memory import MemoryLimitError, get_memory_budget, parse_size, require_memory
from twinsvm.runtime.messages import InputError, Option
from twinsvm.runtime.resources import open_resources


@pytest.mark.parametrize(
    ("text", "size"),
    [("500MB", 5e8), ("1.5 gb", 1.5e9), ("2GiB", 2**31), ("64k", 64e3), (7, 7), ("GB", 0)],
)
def test_parse_size_reads_units(text, size):
    assert parse_size(text) == size


def test_budget_is_independent_of_thread_count():
    with threadpool_limits(1, "blas"), open_resources(None) as one, open_resources(64) as many:
        assert one.memory == many.memory == get_total_memory() // 2


def test_budget_is_divided_among_joblib_workers():
    get_reusable_executor().shutdown()  # Workers left by other tests have cached another count.
    budgets = joblib.Parallel(3)(joblib.delayed(get_memory_budget)() for _ in range(3))
    assert budgets == [get_total_memory() // 6] * 3


def test_memory_limit_error_keeps_options_when_pickled():
    with pytest.raises(MemoryLimitError) as raised:
        require_memory(2e9, 1e9, "The fit", t"Raise {Option('memory')}.")
    error = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(error, InputError)
    assert isinstance(error, MemoryError)
    assert error.message.format(lambda option: f"--{option.name}") == (
        "The fit needs 2.0 GB of working memory, and the budget is 1.0 GB. Raise --memory."
    )
