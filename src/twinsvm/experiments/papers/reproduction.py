"""What the two papers' reproductions share: their settings, and the output that accumulates."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from sklearn.model_selection import StratifiedKFold

from twinsvm.experiments import summary
from twinsvm.experiments.comparison import compare
from twinsvm.experiments.document import Document, LazyFigure
from twinsvm.experiments.fold_scores import stack_tables
from twinsvm.experiments.formats import Table
from twinsvm.experiments.papers.datasets import DatasetSource, LabelledRows
from twinsvm.experiments.results import Comparison
from twinsvm.experiments.trials import Data
from twinsvm.runtime.messages import InputError, Option

Effort = Literal["quick", "staged", "full"]


@dataclass(kw_only=True)
class Reproduction:
    """One run of a paper's experiments. Empty `parts` or `models` means the usual ones."""

    data: Path | None = None
    download: bool = False
    effort: Effort = "staged"
    parts: Sequence[str] = ()
    models: Sequence[str] = ()
    repeats: int | None = None
    seed: int = 0
    device: str = "cpu"
    n_jobs: int | None = None
    resume: Path | None = None
    verbose: bool = False

    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    figures: list[LazyFigure] = field(default_factory=list)
    results: dict[str, Comparison] = field(default_factory=dict)

    @property
    def is_quick(self) -> bool:
        """Whether grids are coarse and repeats few."""
        return self.effort == "quick"

    @property
    def source(self) -> DatasetSource:
        """Where the data comes from."""
        return DatasetSource(self.data, self.download, self.notes)

    def run_comparison(
        self, name: str, models: Mapping[str, Any], data: Any, **options: Any
    ) -> Comparison:
        """Run one experiment, by default on standardised columns, and keep its result."""
        shared: Any = {"n_jobs": self.n_jobs, "resume": self.resume, "verbose": self.verbose}
        shared |= {"prepare": "standardise", "random_state": self.seed} | options
        result = compare(models, data, **shared)
        assert isinstance(result, Comparison)  # Each experiment has one noise level.
        self.results[name] = result
        return result

    def add_ranking(self, result: Comparison, title: str, name: str) -> None:
        """Add a result's ranks and their diagram."""
        tables, figures = summary.build_ranking(result, title, name)
        self.tables += tables
        self.figures += figures

    def build_document(self, title: str) -> Document:
        """Return the document of all experiments that have run."""
        if not self.results:
            raise InputError("The chosen parts have none of the chosen models.")
        kinds = {
            "scores": {name: result.scores for name, result in self.results.items()},
            "summary": {
                name: summary.build_summary_sheet(result) for name, result in self.results.items()
            },
        }
        sheets = {kind: stack_tables(parts, "experiment") for kind, parts in kinds.items()}
        failures = [
            f"{line} (in {name})"
            for name, result in self.results.items()
            for line in summary.describe_failures(result)
        ]
        notes = [*dict.fromkeys(self.notes), *summary.describe_warnings(sheets["scores"])]
        return Document(title, notes, self.tables, self.figures, sheets, failures)


def split_datasets(
    sets: Mapping[str, LabelledRows], fold_count: int, seeds: Sequence[int]
) -> dict[str, Data]:
    """Split into stratified folds once for each seed, with no regard to repeated rows."""
    splitters = [StratifiedKFold(fold_count, shuffle=True, random_state=seed) for seed in seeds]
    return {
        name: Data(X, y, splits=[list(splitter.split(X, y)) for splitter in splitters])
        for name, (X, y) in sets.items()
    }


def select_names(requested: Sequence[str], known: Collection[str], option: str) -> list[str]:
    """Return the requested names in the order of `known`, or all if none is requested."""
    lower = [name.lower() for name in requested]
    if unknown := set(lower) - {name.lower() for name in known}:
        raise InputError(
            t"{Option(option)} has no {min(unknown)!r}. Choose from {', '.join(known).lower()}."
        )
    return [name for name in known if not lower or name.lower() in lower]
