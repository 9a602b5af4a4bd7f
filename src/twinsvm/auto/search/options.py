"""The input of a search."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from twinsvm.auto.data.splitters import Split


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The parameters of an automatic estimator that affect its search."""

    name: str
    """The label of the progress bar."""
    start_time: float
    """The `time.monotonic()` from which `time_limit` counts."""
    time_limit: float | None = None
    cv: int | BaseCrossValidator | Iterable[Split] = 5
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    memory: int | str | None = None
    device: str = "cpu"
    verbose: bool = False
    n_landmarks: int | None = None
    """If set, every member's basis is at most this many cluster centres."""

    def get_deadline(self, fraction: float = 1.0) -> float | None:
        """Return the time at which `fraction` of the time limit has passed, if there is a limit."""
        return None if self.time_limit is None else self.start_time + fraction * self.time_limit
