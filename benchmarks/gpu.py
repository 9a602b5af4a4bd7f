"""Time fits on a GPU and on the same machine's CPU: python benchmarks/gpu.py DATA_DIRECTORY."""

import sys
import time
from pathlib import Path

import cupy
import numpy as np
from data import load_split

from twinsvm import IPTSVM, SSVM

CASES = [
    ("a9a", IPTSVM, {}),
    ("a9a", SSVM, {}),
    ("generated_50000", IPTSVM, {"kernel": "laplacian"}),
    ("generated_200000", IPTSVM, {}),
    ("generated_1000000", IPTSVM, {"n_landmarks": 1000}),
    ("generated_1000000", SSVM, {"n_landmarks": 1000}),
]


def time_call(function, *arguments) -> float:
    """Return the seconds of one call. Its result is in main memory, so no GPU work is pending."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main(data_directory: Path) -> None:
    """Print one line for each case."""
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    memory_pool = cupy.get_default_memory_pool()
    for name, model, settings in CASES:
        X, y, X_test, y_test = load_split(data_directory, name)
        gpu, cpu = model(device="cuda", **settings), model(**settings)
        memory_pool.free_all_blocks()
        first_fit, *later_fits = (time_call(gpu.fit, X, y) for _ in range(4))
        peak_gb = memory_pool.total_bytes() / 1e9
        predict_seconds = np.median([time_call(gpu.predict, X_test) for _ in range(4)])
        model(**settings).fit(X[:20_000], y[:20_000])  # Compiles the CPU solver.
        cpu_fit, predicted = time_call(cpu.fit, X, y), gpu.predict(X_test)
        print(
            f"{name} {cpu}: GPU fit {np.median(later_fits):.2f} s (first {first_fit:.2f} s), "
            f"{peak_gb:.1f} GB, predict {1e3 * predict_seconds:.0f} ms; CPU fit {cpu_fit:.1f} s; "
            f"accuracy {np.mean(predicted == y_test):.2%}; "
            f"agreement {np.mean(predicted == cpu.predict(X_test)):.2%}",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
