"""Find how the rows of a table depend on each other, and build folds that respect it.

A score from random folds holds on new rows only if the rows are independent. Three things commonly
violate that: an id that several rows share, duplicate rows, and autocorrelation in time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from twinsvm.auto.data.duplicates import Duplicates
from twinsvm.auto.data.groups import count_repeats, isolate_missing, merge_groups
from twinsvm.auto.data.splitters import (
    Split,
    assign_time_blocks,
    build_forward_folds,
    build_stratified_folds,
)
from twinsvm.auto.data.time_order import find_time_order
from twinsvm.columns.association import is_numeric_target
from twinsvm.columns.findings import Finding, create_finding
from twinsvm.columns.schema import Schema, Table
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray

_TIME_BLOCKS = 10
_KNOWN_ENTITY_FRACTION = 1 / 3  # Of the entities, in the folds of a search.


class Folds(NamedTuple):
    """Splits of the rows, and the findings that describe them."""

    splits: list[Split]
    is_time_ordered: bool
    findings: list[Finding]


class Entities(NamedTuple):
    """The things that several rows describe, such as vendors or patients. They may recur or not."""

    column_names: list[str]
    codes: IntArray
    """Each row's entity."""
    duplicate_groups: IntArray
    """Equal for the rows that stay in one fold even when an entity's rows are split."""


@dataclass(frozen=True)
class Dependence:
    """How the rows depend on each other."""

    groups: IntArray | None
    """Equal for rows of one given group, entity or set of duplicates."""
    entities: Entities | None
    """None if there is no repeated id, or if the caller gave the groups."""
    times: FloatArray | None
    """Each row's time, if rows are to be tested by a model of earlier ones."""
    time_description: str
    """A clause that states the source of `times`."""
    findings: tuple[Finding, ...]
    """The findings about `groups`."""
    has_classes: bool
    """Whether each training set needs all the codes, as it does classes but not quantile bands."""

    def build_folds(
        self, codes: IntArray, n_splits: int, seed: int, *, test_every_row: bool = False
    ) -> Folds:
        """Return the folds whose test rows best represent new rows.

        Folds in time order leave the first rows untested. If every row must be tested, or if such
        folds are impossible, each period is held out in turn. One split is a holdout of a fifth.
        With `entities`, some are split by row and the others are held out whole, so that a model is
        tuned and calibrated for both known and new ones.
        """
        if self.entities is not None and not test_every_row:
            return self.split_entities(_KNOWN_ENTITY_FRACTION, 0).build_folds(codes, n_splits, seed)
        findings = list(self.findings)
        if self.times is not None:
            classes = codes if self.has_classes else np.zeros_like(codes)
            if not test_every_row and (
                splits := build_forward_folds(classes, self.times, n_splits, self.groups, seed)
            ):
                text = f"{self.time_description}, so the model is validated on later rows."
                return Folds(splits, True, [*findings, create_finding("time", text)])
            text = f"{self.time_description}, so each period is held out in turn."
            if not test_every_row:
                cause = "Too few rows or groups precede the others"
                if self.has_classes:
                    cause = "Some class occurs only early or only late"
                text += (
                    f" {cause}, so the model cannot be validated on later rows alone, and the "
                    "score may be optimistic."
                )
            findings.append(create_finding("time", text, "note" if test_every_row else "caution"))
        fold_count = 5 if n_splits == 1 else n_splits
        splits = build_stratified_folds(
            codes, fold_count, self.independent_units, seed, has_classes=self.has_classes
        )
        if self.has_classes and (count := len(codes) - sum(len(test) for _, test in splits)):
            text = f"Rows that no fold tests, since training would lack their class: {count:,}."
            findings.append(create_finding("folds", text, row_count=count))
        return Folds(splits[:n_splits], False, findings)

    def split_entities(self, fraction: float, seed: int) -> Self:
        """Return a copy without `entities`, in which `fraction` of them no longer form groups."""
        if self.entities is None or self.groups is None:
            return self
        row_groups = self.groups.max() + 1 + self.entities.duplicate_groups
        groups = np.where(_sample_groups(self.groups, fraction, seed), row_groups, self.groups)
        return replace(self, groups=groups, entities=None)

    def mark_unseen_rows(self, rows: IntArray) -> BoolArray:
        """Mark the `rows` whose entity, if any, the folds of a search hold out whole."""
        if self.entities is None or self.groups is None:
            return np.ones(len(rows), bool)
        return ~_sample_groups(self.groups, _KNOWN_ENTITY_FRACTION, 0)[rows]

    @property
    def independent_units(self) -> IntArray | None:
        """Codes for the sets of rows that are independent of each other."""
        if self.times is None:
            return self.groups
        if self.groups is None:
            return assign_time_blocks(self.times, _TIME_BLOCKS)
        _, first_rows, groups = np.unique(self.groups, return_index=True, return_inverse=True)
        return assign_time_blocks(self.times[first_rows][groups], _TIME_BLOCKS)


def _sample_groups(groups: IntArray, fraction: float, seed: int) -> BoolArray:
    """Mark the rows of a random `fraction` of the groups."""
    return np.random.default_rng(seed).random(groups.max() + 1)[groups] < fraction


def find_dependence(
    schema: Schema,
    table: Table,
    labels: Array,
    repeated_ids: Mapping[str, IntArray],
    duplicates: Duplicates,
    groups: IntArray | None,
    times: FloatArray | None,
) -> Dependence:
    """Combine repeated ids, duplicates and autocorrelation in time.

    `groups` replaces `repeated_ids`, and `times` replaces any date column. A code of -1 is missing.
    """
    texts, entities = [], None
    if groups is not None:
        groups = isolate_missing(groups)
        texts.append(f"The rows form {len(np.unique(groups)):,} groups, each kept in one fold.")
    else:
        names: list[str] = []
        exact = duplicates.exact_groups
        for name, codes in repeated_ids.items():
            if (merged := merge_groups(groups, isolate_missing(codes))) is not None:
                groups, names = merged, [*names, name]
        if groups is not None:
            entities = Entities(names, groups, np.arange(len(labels)) if exact is None else exact)

    duplicate_texts = _describe_duplicates(duplicates)
    near = duplicates.near_groups
    if (duplicate_groups := duplicates.exact_groups if near is None else near) is not None:
        if (merged := merge_groups(groups, duplicate_groups)) is not None:
            groups = merged
        else:
            duplicate_texts = ["Some rows repeat across groups. Only the groups define the folds."]
    findings = tuple(create_finding("folds", text) for text in texts + duplicate_texts)

    description, has_classes = "The rows' times are given", not is_numeric_target(labels)
    if times is None and (time_order := find_time_order(schema, table, labels, groups)):
        subject = "Labels" if has_classes else "Targets"
        times, description = time_order[0], f"{subject} are autocorrelated {time_order[1]}"
    if times is not None:  # A row without a time is used only for training.
        times = np.where(np.isnan(times), np.nanmin(times) - 1, times)
    return Dependence(groups, entities, times, description, findings, has_classes)


def _describe_duplicates(duplicates: Duplicates) -> list[str]:
    texts = []
    if duplicates.repeat_count:
        action = "Identical rows were kept in one fold"
        if duplicates.exact_groups is None:
            action = "The columns are so coarse that new rows repeat too, so they count as usual"
        texts.append(f"Rows that repeat an earlier row: {duplicates.repeat_count:,}. {action}.")
    if duplicates.near_groups is not None:
        count = count_repeats(duplicates.near_groups) - duplicates.repeat_count
        texts.append(
            f"Rows that are near-duplicates of an earlier row: {count:,}. Each was kept in the "
            "fold of its original."
        )
    return texts
