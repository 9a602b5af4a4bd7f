"""The papers' data sets: from a directory, from OpenML, or built in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

from twinsvm.datasets import make_monk3, make_ripley
from twinsvm.experiments.trials import Data
from twinsvm.runtime.arrays import Array
from twinsvm.runtime.messages import InputError, Option

LabelledRows = tuple[Array, Array]


@dataclass(frozen=True)
class PublicDataset:
    """A public set. `openml_name` is a substring of its name on OpenML, to validate the id."""

    file: str
    shape: tuple[int, int]
    openml_id: int | None = None
    openml_name: str = ""
    generate: Callable[[], LabelledRows] | None = None


def _describe_bundled_dataset(name: str, shape: tuple[int, int]) -> PublicDataset:
    load = partial(getattr(datasets, f"load_{name}"), return_X_y=True)
    return PublicDataset(f"{name}.csv", shape, generate=load)


DATASETS = {
    "Australian": PublicDataset("australian.csv", (690, 14), 40981, "australian"),
    "House votes": PublicDataset("housevotes.csv", (435, 16), 56, "vote"),
    "Heart-c": PublicDataset("heart_c.csv", (303, 13), 49, "heart-c"),
    "Heart-Statlog": PublicDataset("heart_statlog.csv", (270, 13), 53, "heart-statlog"),
    "Monk3": PublicDataset("monk3.csv", (432, 6), generate=make_monk3),
    "Sonar": PublicDataset("sonar.csv", (208, 60), 40, "sonar"),
    "SPECTF": PublicDataset("spectf.csv", (267, 44), 1600, "spectf"),
    "Breast cancer": _describe_bundled_dataset("breast_cancer", (569, 30)),
    "Wine": _describe_bundled_dataset("wine", (178, 13)),
    "Iris": _describe_bundled_dataset("iris", (150, 4)),
}
_RIPLEY = PublicDataset("ripley_train.csv", (250, 2)), PublicDataset("ripley_test.csv", (1000, 2))


@dataclass(frozen=True)
class DatasetSource:
    """Where the data comes from. What it could not supply is added to `notes`."""

    directory: Path | None
    download: bool
    notes: list[str]

    def __post_init__(self) -> None:
        if self.directory is None:
            return
        if self.download:
            raise InputError(t"Give {Option('data')} or {Option('download')}, not both.")
        files = [entry.file for entry in (*DATASETS.values(), *_RIPLEY)]
        if not any((self.directory / file).is_file() for file in files):
            raise InputError(f"{self.directory} is not a directory with any of {', '.join(files)}.")

    def load_public_datasets(self, names: Iterable[str]) -> dict[str, LabelledRows]:
        """Return the named data sets that are available."""
        loaded, skipped = {}, []
        for name in names:
            entry = DATASETS[name]
            if rows := self._read_csv(entry):
                loaded[name] = rows
            elif entry.generate:
                loaded[name] = entry.generate()
            elif self.download:
                loaded[name] = _download_dataset(name, entry)
            else:
                skipped.append(f"{name} ({entry.file})")
        if skipped:
            self.notes.append(
                f"Skipped: {', '.join(skipped)}. Give a data directory, or download them."
            )
        return loaded

    def load_ripley(self) -> tuple[Data, bool]:
        """Return Ripley's 250 training and 1,000 test rows, and whether they are the book's own."""
        train, test = map(self._read_csv, _RIPLEY)
        if train and test:
            return concatenate_holdouts([(train, test)]), True
        self.notes.append(
            "Ripley is a new draw from its distribution, since no data directory supplied "
            f"{_RIPLEY[0].file} and {_RIPLEY[1].file}; the published figures do not apply to it."
        )
        drawn = make_ripley(250, random_state=0), make_ripley(1000, random_state=1)
        return concatenate_holdouts([drawn]), False

    def _read_csv(self, entry: PublicDataset) -> LabelledRows | None:
        if self.directory is None or not (path := self.directory / entry.file).is_file():
            return None
        try:
            table = pd.read_csv(path)
            X, y = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy()
        except ValueError as error:
            raise InputError(f"{path} must be a CSV of numbers with a header: {error}") from None
        if X.shape != entry.shape or table.isna().to_numpy().any():
            rows, columns = entry.shape
            raise InputError(
                f"{path} must have a header, then {rows} rows of {columns} numbers and a label, "
                f"with no empty cell. It has {len(X)} rows of {X.shape[1]}."
            )
        return X, y


def _download_dataset(name: str, entry: PublicDataset) -> LabelledRows:
    """Download a set, and encode it as numbers."""
    try:
        response = datasets.fetch_openml(data_id=entry.openml_id, as_frame=True)
    except OSError as error:
        raise OSError(f"{name} could not be downloaded ({error}). Give a data directory.") from None
    title, shape = response.details["name"], response.data.shape
    if entry.openml_name not in title.lower() or shape != entry.shape:
        raise InputError(
            f"OpenML's set {entry.openml_id} is {title!r} of shape {shape}, not {name} of shape "
            f"{entry.shape}. Give a data directory."
        )
    X = np.column_stack([_encode_column(column) for _, column in response.data.items()])
    return X, np.unique(np.asarray(response.target, dtype=str), return_inverse=True)[1]


def _encode_column(column: pd.Series) -> Array:
    """Encode votes as 1, −1 and 0 for none, and other categories by index; fill with the mode."""
    if set(column.dropna()) == {"y", "n"}:
        return (column == "y").to_numpy(float) - (column == "n").to_numpy(float)
    column = column.fillna(column.mode().iloc[0])
    try:
        return column.to_numpy(float)
    except ValueError:
        return column.astype("category").cat.codes.to_numpy(float)


def concatenate_holdouts(draws: Iterable[tuple[LabelledRows, LabelledRows]]) -> Data:
    """Join (training rows, test rows) pairs into one data set with a repeat for each pair."""
    X, y = zip(*(rows for draw in draws for rows in draw), strict=True)
    sizes = [len(labels) for labels in y]
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    splits = [[split] for split in zip(parts[::2], parts[1::2], strict=True)]
    return Data(np.vstack(X), np.concatenate(y), splits=splits)
