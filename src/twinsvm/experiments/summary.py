"""The tables of a `Comparison`, at one noise level or several."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from twinsvm.experiments.document import Document, LazyFigure
from twinsvm.experiments.fold_scores import FoldScores, NoiseScores, stack_tables
from twinsvm.experiments.formats import Table
from twinsvm.experiments.statistics import SIGNIFICANCE_LEVEL
from twinsvm.experiments.trials import PERCENT_METRICS
from twinsvm.runtime.formatting import join_phrases

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_TITLE = "Comparison of classifiers"
_DEVIATION_NOTE = "Mean ± standard deviation over the folds."


def format_score(value: float, scoring: Any = "accuracy") -> str:
    """Format an accuracy in per cent, and any other score as it is."""
    if pd.isna(value):
        return "n/a"
    return f"{100 * value:.2f}" if scoring in PERCENT_METRICS else f"{value:.4f}"


def format_p_value(p: float) -> str:
    """Format a p-value with three decimals."""
    return "n/a" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def build_score_table(
    result: FoldScores,
    title: str,
    note: str = "",
    *,
    published: pd.DataFrame | None = None,
    column: str = "score",
    average: bool = True,
) -> Table:
    """Tabulate mean ± standard deviation, with any published per cent in brackets."""
    means, deviations = result.table(column), result.table(column, "std")
    scoring = result.protocol.scoring
    published_means = pd.DataFrame(published, dtype=float).reindex_like(means)
    lines = [
        (name, means.loc[name], deviations.loc[name], published_means.loc[name])
        for name in means.index
    ]
    if average and len(means) > 1:
        mean, published_mean = means.mean(skipna=False), published_means.mean(skipna=False)
        lines.append(("mean", mean, [None] * len(mean), published_mean))

    def format_cell(mean: float, deviation: float | None, paper: float) -> str:
        if pd.isna(mean):
            return "n/a" if deviation is None else "failed"
        deviation_text = "" if pd.isna(deviation) else f" ± {format_score(deviation or 0, scoring)}"
        return (
            format_score(mean, scoring)
            + deviation_text
            + ("" if pd.isna(paper) else f" [{paper:.2f}]")
        )

    rows = [[name, *map(format_cell, *columns, strict=False)] for name, *columns in lines]
    bold = {
        (i, j + 1)
        for i, (_, values, _, _) in enumerate(lines)
        for j, value in enumerate(values)
        if len(values) > 1 and value >= values.max() - 1e-12
    }
    return Table(title, ["data set", *means.columns], rows, note, bold)


def build_time_table(result: FoldScores, title: str = "Time to fit, in milliseconds") -> Table:
    """Tabulate the median time of a fit with the chosen parameters."""
    times = 1000 * result.table("fit_seconds", "median")
    rows = [
        [str(name), *("failed" if pd.isna(time) else f"{time:,.1f}" for time in row)]
        for name, row in times.iterrows()
    ]
    note = "The median over the folds of one fit with the chosen parameters, without the search."
    return Table(title, ["data set", *times.columns], rows, note)


def build_t_test_tables(
    result: FoldScores, reference: str, title: str, *, corrected: bool = True
) -> list[Table]:
    """Tabulate the t-tests against the reference and the win-tie-loss counts, if there are any."""
    tests = result.t_tests(reference)
    if tests.empty:
        return []
    others = [model for model in result.models if model in set(tests.model)]
    cells = {
        (dataset, model): (
            "+" * (difference > 0) + format_score(difference, result.protocol.scoring)
        )
        + (
            f" ({format_p_value(p)}, {format_p_value(adjusted)})"
            if corrected
            else f" ({format_p_value(p)})"
        )
        for dataset, model, difference, p, adjusted in tests.to_numpy()
    }
    names = list(tests.dataset.unique())
    rows = [[name, *(cells.get((name, model), "n/a") for model in others)] for name in names]
    note = f"Each cell is {reference}'s mean minus that model's, and the paired t-test's p"
    if not corrected:
        return [Table(title, ["data set", *others], rows, note + ".")]
    for label, significant in (("W-T-L by mean", False), ("W-T-L by test", True)):
        counts = result.win_tie_loss(reference, significant=significant)
        rows.append([label, *("-".join(map(str, counts.loc[model])) for model in others)])
    note += (
        ": plain, then corrected for overlapping training sets. Trust the second. W-T-L counts "
        f"{reference}'s wins, ties and losses; by test, a corrected p from "
        f"{SIGNIFICANCE_LEVEL} up is a tie."
    )
    return [Table(title, ["data set", *others], rows, note)]


def build_ranking(
    result: FoldScores, title: str = "Ranks", name: str = "critical-difference"
) -> tuple[list[Table], list[LazyFigure]]:
    """Return the table of ranks and its diagram, given two models and two data sets."""
    sets, count = result.complete.shape
    if min(sets, count) < 2:
        return [], []
    ranks, pairs = result.ranks, result.wilcoxon
    cells = {frozenset((a, b)): format_p_value(p) for a, b, _, p in pairs.to_numpy()}
    rows = [
        [model, f"{ranks[model]:.2f}", *(cells.get(frozenset((model, b)), "") for b in ranks.index)]
        for model in ranks.index
    ]
    note = f"Over {sets} data sets, with the Holm-corrected Wilcoxon p of each pair."
    if count > 2:
        note += (
            f" Friedman's test that all rank alike gives p of {format_p_value(result.friedman_p)}."
        )
    min_dataset_count = next(n for n in range(64) if len(pairs) * 2 / 2**n < SIGNIFICANCE_LEVEL)
    if sets < min_dataset_count:
        note += (
            f" With {count} models, no pair can differ on fewer than {min_dataset_count} data sets."
        )

    def draw_figure() -> Figure:
        from twinsvm.experiments.figures import build_rank_figure

        return build_rank_figure(ranks, pairs)

    caption = (
        f"{title}. A bar joins models with no Holm-corrected Wilcoxon p below {SIGNIFICANCE_LEVEL}."
    )
    return [Table(title, ["model", "mean rank", *ranks.index], rows, note)], [
        LazyFigure(name, caption, draw_figure)
    ]


def describe_failures(result: FoldScores) -> list[str]:
    """Return a note for each failed cell, with its error."""
    return [
        f"Failed: {model} on {dataset} (folds: {len(part)}). {part.error.iloc[0]}"
        for (dataset, model), part in result.failures.groupby(["dataset", "model"], sort=False)
    ]


def describe_warnings(scores: pd.DataFrame) -> list[str]:
    """Return a note for each model that raised a warning."""
    return [
        f"{model} gave {warning} while tuning or fitting on {join_phrases(part.dataset.unique())}."
        for (model, warning), part in scores[scores.warning != ""].groupby(["model", "warning"])
    ]


def build_summary_sheet(result: FoldScores) -> pd.DataFrame:
    """Return one row of unrounded numbers for each cell."""
    columns = {
        "mean": result.means,
        "std": result.table("score", "std"),
        "fit_seconds": result.table("fit_seconds", "median"),
    }
    return pd.DataFrame({name: table.stack() for name, table in columns.items()}).reset_index()


def _describe_protocol(result: FoldScores) -> str:
    protocol, scores = result.protocol, result.scores
    text = f"Every model has the same folds: up to {scores.fold.max() + 1} a data set"
    text += f", in each of {scores.repeat.max() + 1} repeats. " if scores.repeat.any() else ". "
    if protocol.nested:
        text += f"Tuning uses {protocol.inner_cv} folds inside each training fold."
    else:
        text += "Tuning used the rows that are scored, so these scores are optimistic."
    return text


def _describe_noise(noise: float | Mapping[Any, float]) -> str:
    if isinstance(noise, Mapping):
        return f" These fractions of the training labels are flipped: {noise}."
    return (
        f" {_format_noise_level(noise)} of each class's training labels are flipped."
        if noise
        else ""
    )


def _format_noise_level(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def _build_sheets(result: FoldScores) -> dict[str, pd.DataFrame]:
    sheets = {
        "scores": result.scores,
        "summary": build_summary_sheet(result),
        "t-tests": result.t_tests(),
    }
    if min(result.complete.shape) > 1:
        sheets["wilcoxon"] = result.wilcoxon
    return sheets


def summarise_comparison(result: FoldScores) -> Document:
    """Return every table of a comparison; the first model is the reference."""
    reference = result.models[0]
    ranks, figures = build_ranking(result)
    tables = [
        build_score_table(result, result.protocol.score_title, _DEVIATION_NOTE),
        *build_t_test_tables(result, reference, f"{reference} against the others"),
        *ranks,
        build_time_table(result),
    ]
    method = _describe_protocol(result) + _describe_noise(result.protocol.noise)
    notes = [method, *result.notes, *describe_warnings(result.scores)]
    return Document(
        _TITLE, notes, tables, figures, _build_sheets(result), describe_failures(result)
    )


def build_noise_tables(result: NoiseScores[Any]) -> list[Table]:
    """Tabulate the score against noise: a table for each data set, then one of their mean."""
    by_level = {
        _format_noise_level(level): build_score_table(part, "")
        for level, part in result.levels.items()
    }
    title, count = result.lowest.protocol.score_title, len(result.lowest.means)
    names = [*result.lowest.means.index, *[f"mean of {count} data sets"] * (count > 1)]
    tables = []
    for row, name in enumerate(names):  # Each table takes one row from every level's table.
        rows = [[level, *table.rows[row][1:]] for level, table in by_level.items()]
        bold = {
            (level_row, column)
            for level_row, table in enumerate(by_level.values())
            for bold_row, column in table.bold
            if bold_row == row
        }
        header, note = ["labels flipped", *result.models], _DEVIATION_NOTE if row < count else ""
        tables.append(Table(f"{title}, against noise: {name}", header, rows, note, bold))
    return tables


def summarise_noise(result: NoiseScores[Any]) -> Document:
    """Return the score against noise, and then the tests at each level."""

    def draw_figure() -> Figure:
        from twinsvm.experiments.figures import build_noise_figure

        return build_noise_figure(result)

    caption = (
        "The mean test score against the fraction of training labels that are flipped. On one data "
        "set, a bar spans one standard deviation over the folds each way."
    )
    tables, figures = build_noise_tables(result), [LazyFigure("noise", caption, draw_figure)]
    reference, failed = result.models[0], []
    sheets: dict[str, dict[float, pd.DataFrame]] = {}
    for level, part in result.levels.items():
        flipped = f"{_format_noise_level(level)} flipped"
        ranks, diagrams = build_ranking(
            part, f"Ranks, {flipped}", f"critical-difference-{100 * level:g}"
        )
        tables += build_t_test_tables(part, reference, f"{reference} against the others, {flipped}")
        tables += ranks
        figures += diagrams
        failed += [f"{line} (with {flipped})" for line in describe_failures(part)]
        for name, sheet in _build_sheets(part).items():
            sheets.setdefault(name, {})[level] = sheet
    tables.append(
        build_time_table(
            result.lowest, f"Time to fit, {_format_noise_level(min(result.levels))} flipped, in ms"
        )
    )
    method = (
        _describe_protocol(result.lowest)
        + " Only training labels are flipped; test labels stay true."
    )
    notes = [method, *result.lowest.notes, *describe_warnings(result.scores)]
    whole_sheets = {name: stack_tables(parts, "noise") for name, parts in sheets.items()}
    return Document(_TITLE, notes, tables, figures, whole_sheets, failed)
