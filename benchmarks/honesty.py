"""Rows flagged where no label is wrong, and the reported score where every label is noise.

python benchmarks/honesty.py
"""

import numpy as np
from sklearn import datasets

from twinsvm import AutoSVM, suspect_labels
from twinsvm.auto.assessment.assess import assess


def generate_separable_datasets(seed):
    """Yield named sets whose classes hardly overlap."""
    yield "moons", datasets.make_moons(1000, noise=0.1, random_state=seed)
    yield "circles", datasets.make_circles(1000, noise=0.05, factor=0.5, random_state=seed)
    yield "blobs", datasets.make_blobs(1000, 10, centers=5, cluster_std=2, random_state=seed)


def main() -> None:
    """Print both figures."""
    sets = [named for seed in range(5) for named in generate_separable_datasets(seed)]
    sets += [("wine", datasets.load_wine(return_X_y=True))]
    sets += [("digits", datasets.load_digits(return_X_y=True))]
    flagged = {}
    for name, (X, y) in sets:
        flagged.setdefault(name, []).append(suspect_labels(X, y)["flagged"].mean())
    print("| data | result |\n| --- | --- |")
    for name, fractions in flagged.items():
        print(f"| {name} | at most {max(fractions):.2%} of the rows flagged |")
    results = []
    for random in map(np.random.default_rng, range(30)):
        X, y = random.normal(size=(200, 20)), random.permutation(200) % 2
        results.append(assess(AutoSVM(), X, y))
    scores = 100 * np.array([result.accuracy for result in results])
    covered = sum(result.interval[0] <= 0.5 <= result.interval[1] for result in results)
    print(f"| noise | accuracy {scores.mean():.1f} ± {scores.std() / len(scores) ** 0.5:.1f} |")
    print(f"| noise | the interval holds 50% in {covered} of {len(results)} tables |")


if __name__ == "__main__":
    main()
