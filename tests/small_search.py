"""A search of few candidates, for the tests that do not depend on its tuning."""

import pytest

_TUNING = "twinsvm.auto.search.global_tuning"


def restrict_search(patch, log2_C=0):
    """Leave one γ, one C and two learning steps. They still reach every model and kernel."""
    patch.setattr(f"{_TUNING}._GAMMA_RANGE", range(-1, 0))
    patch.setattr(f"{_TUNING}._C_RANGE", range(log2_C, log2_C + 1))
    patch.setattr("twinsvm.auto.search.learned.kernel_cache._SCHEDULES", [(18, 2, 200)] * 2)


@pytest.fixture
def small_search(monkeypatch):
    restrict_search(monkeypatch)
