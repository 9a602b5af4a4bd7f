"""How often sound batches raise a `DriftWarning`, and how often a damaged column is named.

Usage: python benchmarks/drift.py DATA_DIRECTORY [TABLE ...]

Each table is shuffled and split. The tests need only the fitted columns, so the model is a dummy.
A batch is drawn from the held-out rows, and is all of them if they are fewer. Damage is applied to
one column at a time.
"""

import argparse
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor

from twinsvm import Prepared

SOUND_SIZES = (1, 30, 1000)
DAMAGED_SIZES = (100, 1000)
DAMAGES = ("90% empty", "/ 1,000", "+ 1 SD")
MAX_TRAINING_ROWS, MAX_HELD_OUT_ROWS = 2000, 20_000


def find_drifted_columns(model, table) -> set[str]:
    """Return the columns of a parsed batch for which a prediction would warn."""
    monitor = model.create_drift_monitor()
    monitor.update(table)
    return {warning.column for warning in monitor.build_warnings()}


def iterate_damaged_batches(model, training, batch, rng):
    """Yield each kind of damage, a column's name, and the parsed batch with that column damaged."""
    schema, is_emptied = model.schema_, rng.permutation(len(batch)) < 0.9 * len(batch)
    for position, index in enumerate(schema.numeric_indices.tolist()):
        values = batch.numbers[:, position]
        changes = {"90% empty": np.where(is_emptied, np.nan, values)}
        if schema.get_kind(index) == "number":
            changes["+ 1 SD"] = values + np.nanstd(training.numbers[:, position])
            if np.nan_to_num(values).any():  # Division leaves a column of zeros unchanged.
                changes["/ 1,000"] = values / 1000
        for damage, changed in changes.items():
            numbers = batch.numbers.copy()
            numbers[:, position] = changed
            yield damage, schema.get_name(index), replace(batch, numbers=numbers)
    for index, column in batch.dictionaries.items():
        # An entity is optional, and a column that was mostly empty in training is not damaged.
        if (
            index not in schema.entity_indices
            and (training.dictionaries[index].codes >= 0).mean() > 0.5
        ):
            emptied = replace(column, codes=np.where(is_emptied, -1, column.codes))
            dictionaries = batch.dictionaries | {index: emptied}
            yield "90% empty", schema.get_name(index), replace(batch, dictionaries=dictionaries)


def measure_table(path: Path, split_count: int, batch_count: int) -> dict[str, list[bool]]:
    """Return, by the heading of each figure, whether each trial gave its warning."""
    frame, outcomes = pd.read_csv(path), defaultdict(list)
    for seed in range(split_count):
        rng = np.random.default_rng(seed)
        training_count = min(MAX_TRAINING_ROWS, len(frame) // 2)
        X = frame.iloc[rng.permutation(len(frame))[: training_count + MAX_HELD_OUT_ROWS]]
        X, y = X.iloc[:, :-1], X.iloc[:training_count, -1]
        dummy = DummyRegressor() if y.nunique() > 20 else DummyClassifier()
        model = Prepared(dummy).fit(X[:training_count], y)
        table = model.read_rows(X)
        training, held_out = table[:training_count], table[training_count:]
        for size in SOUND_SIZES:
            for _ in range(batch_count):
                batch = held_out[rng.permutation(len(held_out))[:size]]
                outcomes[f"sound, {size:,}"].append(bool(find_drifted_columns(model, batch)))
        for size in DAMAGED_SIZES:
            batch = held_out[rng.permutation(len(held_out))[:size]]
            for damage, name, damaged in iterate_damaged_batches(model, training, batch, rng):
                outcomes[f"{damage}, {size:,}"].append(name in find_drifted_columns(model, damaged))
    return outcomes


def main() -> None:
    """Print the percentage of sound batches that warn, and of damaged columns that are named."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--batches", type=int, default=20, help="of each size, in each split")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    headings = [f"sound, {size:,}" for size in SOUND_SIZES]
    headings += [f"{damage}, {size:,}" for size in DAMAGED_SIZES for damage in DAMAGES]
    print(f"| table | {' | '.join(headings)} |\n| --- |{' ---: |' * len(headings)}")

    def print_row(name: str, outcomes: dict[str, list[bool]]) -> None:
        cells = (f"{np.mean(outcomes[key]):.1%}" if outcomes[key] else "" for key in headings)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    pooled = defaultdict(list)
    for path in sorted((arguments.directory / "tables").glob("*.csv.gz")):
        name = path.name.removesuffix(".csv.gz")
        if name in arguments.tables or not arguments.tables:
            outcomes = measure_table(path, arguments.splits, arguments.batches)
            print_row(name, outcomes)
            for key, values in outcomes.items():
                pooled[key] += values
    print_row("all trials", pooled)


if __name__ == "__main__":
    main()
