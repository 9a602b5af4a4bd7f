"""Run twinsvm and its peers side by side: python benchmarks/run.py DATA_DIRECTORY [SUITE...]."""

import argparse
from itertools import product
from pathlib import Path

from measure import Measurement, compute_geometric_mean, measure_model
from suites import SUITES, Suite


def run_suite(directory: Path, title: str, suite: Suite) -> None:
    """Print each model's figures, then each peer's time over each of ours."""
    print(f"\n{title:58}  first s    fit s  predict s  row µs  accuracy  peak MB  kept %")
    results = {label: {} for label in suite.models}
    for name, C, width in product(suite.sets.split(), suite.costs, suite.widths):
        case = f"{name} C={C:g}" + f" γd={width:.2g}" * (len(suite.widths) > 1)
        for label, build in suite.models.items():
            measurement = results[label][case] = measure_model(
                directory, name, suite.rows, lambda d, b=build, w=width, C=C: b(w / d, C)
            )
            print(
                f"{case:39}{label:19}{measurement.first:9.4f}{measurement.fit:9.4f}{measurement.predict:11.4f}"
                f"{1e6 * measurement.one_row:8.0f}{measurement.accuracy:10.2f}"
                f"{measurement.memory:9.0f}"
                + f"{measurement.support_percent:8.0f}"
                * (measurement.support_percent > 0),
                flush=True,
            )
    for label, peer in product(results, results):
        if label.startswith("*") and not peer.startswith("*"):
            print(f"=> {label[1:]} against {peer}: {format_summary(results[label], results[peer])}")


def format_summary(ours: dict[str, Measurement], peer: dict[str, Measurement]) -> str:
    """Give the geometric means of the ratios, and the case in which we fare worst."""
    pairs = [(ours[case], peer[case]) for case in ours]
    first, fit, predict, row = (
        compute_geometric_mean(b[i] / a[i] for a, b in pairs) for i in range(4)
    )
    gains = [a.accuracy - b.accuracy for a, b in pairs]
    min_speedup, worst = min((peer[case].first / ours[case].first, case) for case in ours)
    return (
        f"fit {fit:.2f}x, first {first:.2f}x (least {min_speedup:.2f}x, {worst}), "
        f"predict {predict:.2f}x, one row {row:.1f}x, "
        f"accuracy {min(gains):+.2f} to {max(gains):+.2f}, "
        f"MB {max(a.memory for a, _ in pairs):.0f} / {max(b.memory for _, b in pairs):.0f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    arguments = parser.parse_args()
    for title in arguments.suites or SUITES:
        run_suite(arguments.directory, title, SUITES[title])
