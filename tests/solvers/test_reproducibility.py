import os
import subprocess
import sys

import numpy as np
from numpy.testing import assert_array_equal

# The working-set solver amplifies a difference in the last bit into another sequence of sets.
FIT_SCRIPT = """
import sys
import numpy as np
from twinsvm import SSVM

rng = np.random.default_rng(0)
X = rng.normal(size=(1600, 6))
y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=1600) > 0
model = SSVM(C=50, kernel_map="implicit", random_state=0).fit(X, y)
assert model.solver_ == "working sets"
np.save(sys.argv[1], model.decision_function(X))
"""


def test_seeded_fit_is_identical_when_compiled_and_when_loaded_from_cache(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run_fit(output_path):
        subprocess.run([sys.executable, "-c", FIT_SCRIPT, output_path], env=environment, check=True)
        cache_files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
        return np.load(output_path), cache_files

    compiled, files_after_first = run_fit(tmp_path / "first.npy")
    loaded, files_after_second = run_fit(tmp_path / "second.npy")
    assert files_after_first
    assert files_after_second == files_after_first
    assert_array_equal(loaded, compiled)
