import pytest
from hypothesis import settings
from strict_cupy import fake_gpu  # noqa: F401  A fixture for every test.

import twinsvm

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(params=twinsvm.PLAIN_CLASSIFIERS)
def model(request):
    """Each plain classifier's class."""
    return getattr(twinsvm, request.param)
