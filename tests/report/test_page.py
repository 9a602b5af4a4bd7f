import re

import numpy as np
import pandas as pd
import pytest
from html_text import extract_cells, extract_text, get_element
from scipy import sparse
from sklearn import config_context, metrics
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold

from twinsvm import IPTSVM, SSVM, AutoSVM, Prepared, datasets, load, plot, save
from twinsvm.auto.assessment.assess import assess
from twinsvm.report import perturbation, write_report
from twinsvm.report.effects import compute_effects
from twinsvm.report.perturbation import HeldOutData
from twinsvm.runtime.formatting import format_percent

pytestmark = pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.TableWarning")


def test_report_shows_held_out_scores(report, customers):
    X, y = customers
    path, result = report(
        AutoSVM(cv=2), X, y, notes=["Read as CSV."], command="twinsvm train c.csv"
    )
    score = extract_text(get_element(path, "score", "section"))
    assert score.startswith(f"{metrics.accuracy_score(y, result.predicted):.1%} accuracy")
    assert "{:.1%} to {:.1%}".format(*result.interval) in score
    assert f"stayed, gets {np.mean(y == 'stayed'):.1%}, so the model is clearly better" in score
    matrix = [row[1:] for row in extract_cells(get_element(path, "confusion", "table"))]
    assert matrix == metrics.confusion_matrix(y, result.predicted).astype(str).tolist()
    precision, recall, f1, count = metrics.precision_recall_fscore_support(
        y, result.predicted, average=None
    )
    roc_auc = metrics.roc_auc_score(y == "left", result.probabilities[:, 0])
    fractions = [f"{fraction[0]:.1%}" for fraction in (recall, precision, f1)]
    expected = ["left", str(count[0]), *fractions, f"{roc_auc:.3f}"]
    assert extract_cells(get_element(path, "per-class", "table"))[0] == expected
    important = re.findall(r"<span>(\w+)</span>", get_element(path, "importance", "div"))
    assert important[:2] == ["spend", "plan"]
    assert "Read as CSV." in get_element(path, "notes", "section")
    assert f"Log loss{metrics.log_loss(y, result.probabilities):.3f}" in score
    assert "Column 'id' is left out: it looks like an id" in extract_text(
        get_element(path, "notes", "section")
    )
    assert "twinsvm train c.csv" in get_element(path, "command", "section")
    plotted = re.findall(r"<figcaption><bdi>(\w+)", get_element(path, "effects", "section"))
    assert plotted == important[:6]
    assert 'class="caution"' not in path.read_text("utf-8")


@pytest.mark.parametrize("model", [Prepared(LogisticRegression()), IPTSVM()], ids=repr)
@pytest.mark.usefixtures("skip_rendering")
def test_report_lists_suspect_labels_by_source_row(report, model):
    X, y = make_blobs(150, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    y[[20, 90]] = (y[[20, 90]] + 1) % 3
    weights = np.arange(150) >= 10
    path, _ = report(
        model, X, y, weights, source_rows=np.arange(150) + 3, ids={"ref": -np.arange(150)}
    )
    listed = {tuple(row[:4]) for row in extract_cells(get_element(path, "suspects", "section"))[:2]}
    assert listed == {
        (str(row + 3), str(-row), str(y[row]), str((y[row] - 1) % 3)) for row in (20, 90)
    }
    assert "correct the label if it is wrong" in extract_text(
        get_element(path, "suspects", "section")
    )
    assert "The boundary" in extract_text(get_element(path, "view", "figure"))


@pytest.mark.usefixtures("skip_rendering")
def test_report_does_not_claim_gain_over_baseline_for_noise(report):
    X = np.random.default_rng(0).normal(size=(100, 3))
    path, _ = report(Prepared(SSVM(C=1e-3)), X, np.arange(100) % 10 == 0)
    assert "do not show that the model beats the baseline" in get_element(path, "score", "section")
    assert "rarely predicts the rare class" in path.read_text("utf-8")
    assert "No search was run" in get_element(path, "search", "section")


@pytest.mark.parametrize("convert", [sparse.coo_matrix, sparse.csr_array.toarray])
@pytest.mark.usefixtures("skip_rendering")
def test_importance_finds_informative_column_among_many(report, convert):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = (rng.random((200, 700)) < 0.004) * 1.0
    X[:, 650] = rng.random(200) < np.where(y, 0.9, 0.1)
    path, _ = report(Prepared(SSVM(kernel="linear")), convert(sparse.csr_array(X)), y)
    assert re.search(r"<span>(\w+)</span>", get_element(path, "importance", "div"))[1] == "x650"
    assert "the 40 most related" in extract_text(get_element(path, "model-view", "section"))


@pytest.mark.usefixtures("skip_rendering")
def test_report_shows_leakage_caution(report, customers):
    X, y = customers
    model = Prepared(IPTSVM())
    path, _ = report(model, X.assign(closed=X["joined"].where(y == "left")), y)
    (caution,) = map(
        extract_text, re.findall(r'<p class="caution">.*?</p>', path.read_text("utf-8"))
    )
    assert caution.startswith("Column 'closed' shows target leakage")
    assert caution in model.notes_


def test_threshold_table_uses_held_out_probabilities(tmp_path, customers):
    (X, y), path = customers, tmp_path / "r.html"
    save(AutoSVM(class_weight={"left": 4}, positive="left", cv=2).fit(X, y), tmp_path / "m")
    model = load(tmp_path / "m")
    result = assess(model, X, y, cv=KFold(2))
    write_report(path, model=model.set_params(threshold=0.35), X=X, y=y, assessment=result)
    table = extract_cells(get_element(path, "thresholds", "table"))
    assert [row[0] for row in table[2:5]] == ["0.3", "0.35 the model's", "0.4"]
    for threshold, *shown in table:
        flagged, left = result.probabilities[:, 0] >= float(threshold.split()[0]), y == "left"
        fractions = flagged.mean(), left[flagged].mean(), flagged[left].mean()
        cost = np.mean(4 * (left & ~flagged) + (flagged & ~left))
        assert shown == [*map(format_percent, fractions), f"{cost:.3f}"]
    assert "each fold's model had (0.2)" in extract_text(get_element(path, "threshold", "section"))
    assert "threshold 0.35" in get_element(path, "curve", "figure")
    assert "mean cost" in extract_text(get_element(path, "score", "section"))


@pytest.mark.parametrize(("width", "drawing"), [(2, "boundary"), (3, "projections")])
@pytest.mark.usefixtures("skip_rendering")
def test_view_draws_only_held_out_rows(report, monkeypatch, width, drawing):
    drawn, draw = [], getattr(plot, drawing)

    def spy(model, X, *others, **options):
        drawn.append((model, np.asarray(X)))
        return draw(model, X, *others, **options)

    monkeypatch.setattr(plot, drawing, spy)
    X, y = make_blobs(100, width, centers=2, cluster_std=4, random_state=0)
    _, result = report(Prepared(IPTSVM()), X, y)
    ((model, rows),) = drawn
    (test_rows,) = [test_rows for fitted, test_rows in result.fits if fitted is model]
    np.testing.assert_array_equal(np.sort(rows[:, 0]), np.sort(X[test_rows, 0]))


@pytest.mark.filterwarnings("ignore::twinsvm.DriftWarning")
def test_partial_dependence_is_mean_over_held_out_rows(customers, monkeypatch):
    X, y = customers
    monkeypatch.setattr(perturbation, "_BATCH_CELLS", 3000)  # Four grid values in each batch.
    result = assess(Prepared(SSVM()), X, y, cv=KFold(2))
    effects = compute_effects(HeldOutData(X, result), result.fits[0][0].schema_, [2, 5, 6])
    assert [effect.kind for effect in effects] == ["number", "category", "date"]
    for column, kind, values, fractions in effects:
        values = pd.to_datetime(values, unit="D") if kind == "date" else values
        for value, fraction in zip(values, fractions[:, 0], strict=True):
            changed = X.assign(**{column: value})
            parts = [model.predict(changed.iloc[test_rows]) for model, test_rows in result.fits]
            assert fraction == pytest.approx(np.mean(np.concatenate(parts) == "left"))
    assert effects[0].means[0] < 0.1 < 0.9 < effects[0].means[-1]


def test_report_handles_text_dates_and_time_ordered_folds(tmp_path, recwarn):
    rng, size, path = np.random.default_rng(0), 400, tmp_path / "r.html"
    pleased, days = rng.random(size) < 0.5, np.arange(size)
    padding = [" ".join(rng.choice([f"w{i}" for i in range(40)], 8)) for _ in days]
    X = pd.DataFrame(
        {
            "review": np.char.add(padding, np.where(pleased, " superb", " awful")),
            "shop": pd.Categorical([f"s{day // 4}" for day in days]),
            "day": pd.to_datetime(days, unit="D"),
        }
    )
    y = pleased ^ (rng.random(size) < 0.1)
    model = Prepared(SSVM(), column_kinds={"shop": "category"}).fit(X, y, times=days)
    result = assess(model, X, y, times=days)
    write_report(path, model=model, X=X, y=y, assessment=result)
    assert not recwarn
    assert "validation on later rows" in get_element(path, "score", "section")
    assert (
        min(int(row[0]) for row in extract_cells(get_element(path, "suspects", "section")))
        > result.rows[0]
        > 0
    )
    (review,) = compute_effects(HeldOutData(X, result), model.schema_, [0])
    assert (review.values[0], review.values[-1]) == ("superb", "awful")
    assert ">superb<" in get_element(path, "effects", "section")


@pytest.mark.usefixtures("skip_rendering")
def test_report_omits_projections_for_foreign_classifier(report, customers):
    path, _ = report(Prepared(LogisticRegression()), *customers)
    assert 'id="view"' not in path.read_text("utf-8")
    assert "spend" in get_element(path, "effects", "section")


@pytest.mark.usefixtures("skip_rendering")
def test_report_summarises_many_classes(report):
    X, y = make_blobs(128, 3, centers=32, random_state=0)
    path, _ = report(Prepared(SSVM(multi_class="ovr")), X, y, cv=StratifiedKFold(2))
    assert len(extract_cells(get_element(path, "per-class", "table"))) == 30
    assert "The most frequent errors" in get_element(path, "classes", "section")


@pytest.mark.usefixtures("skip_rendering")
def test_report_omits_column_effects_of_slow_model(report, monkeypatch):
    X, y = make_blobs(100, 2, centers=10, random_state=0)
    # This makes the 45 planes of 10 classes as slow as those of 1,000 classes.
    monkeypatch.setattr(perturbation, "_PLANE_COST_NS", 100 * 499_500 / 45)
    monkeypatch.delattr(plot, "boundary")
    row_counts, predict = [], perturbation.predict_fold

    def count_rows(model, X, classes):
        row_counts.append(len(X))
        return predict(model, X, classes)

    monkeypatch.setattr(perturbation, "predict_fold", count_rows)
    path, _ = report(Prepared(SSVM()), np.c_[X, X**2], y)
    assert not row_counts
    assert "predicts too slowly" in get_element(path, "model-view", "section")
    path, _ = report(Prepared(SSVM()), X, y)
    assert 0 < sum(row_counts) < 100
    assert "The projection" in get_element(path, "view", "figure")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (AutoSVM(cv=2), [0] * 9 + [1]),
        (Prepared(IPTSVM()), [0] * 5 + [1] * 4 + [2]),
        (Prepared(IPTSVM()), [True, False] * 5),
    ],
)
@pytest.mark.usefixtures("skip_rendering")
def test_report_handles_ten_rows_with_missing_values(report, model, y):
    X = pd.DataFrame({"a": [0, 5, 2, None, 1, 9, 7, 7, 3, 8], "b": np.sin(np.arange(10)), "c": 1})
    path, _ = report(model, X, y, cv=None)
    assert not re.search(r"\bnan\b", path.read_text("utf-8"), re.I)


def test_report_is_deterministic_and_written_atomically(report):
    X, y = datasets.make_ripley(60, random_state=0)
    model = Prepared(IPTSVM())
    first = report(model, X, y)[0].read_bytes()
    path, result = report(model, X, y)
    with pytest.raises(ValueError, match="other rows"):
        write_report(path, model=model, X=X, y=1 - y, assessment=result)
    with pytest.raises(ValueError, match="needs a fitted model"):
        write_report(path, model=Prepared(IPTSVM()), X=X, y=y, assessment=result)
    with pytest.raises(ValueError, match="is not of `model`"):
        write_report(path, model=IPTSVM().fit(X, y), X=X, y=y, assessment=result)
    assert path.read_bytes() == first


def test_format_percent_never_rounds_to_extremes():
    shown = [format_percent(fraction) for fraction in (0, 1e-7, 0.0004, 0.5, 0.9996, 1 - 1e-7, 1)]
    assert shown == ["0%", "<0.001%", "0.04%", "50.0%", "99.96%", ">99.999%", "100%"]


def test_report_supports_sparse_array_interface(report):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    padding = [" ".join(rng.choice([f"w{i}" for i in range(40)], 8)) for _ in y]
    X = pd.DataFrame({"review": np.char.add(padding, np.where(y, " superb", " awful"))})
    with config_context(sparse_interface="sparray"):
        path, _ = report(Prepared(SSVM()), X, y)
    assert ">superb<" in get_element(path, "effects", "section")


@pytest.mark.usefixtures("skip_rendering")
def test_report_shows_scores_for_new_and_known_ids(report):
    rng, vendors = np.random.default_rng(0), np.arange(400) % 50
    X = pd.DataFrame({"vendor": [f"V{vendor}" for vendor in vendors], "x": rng.normal(size=400)})
    path, result = report(
        Prepared(SSVM()), X, vendors % 2, cv=None, format_option=lambda o: f"<{o.name}>"
    )
    text = extract_text(get_element(path, "repeated-values", "p"))
    known = result.known_value_score.value
    assert result.accuracy < 0.6 < 0.95 < known
    assert f"{result.accuracy:.1%} for new values of it, and {format_percent(known)} for" in text
    assert "give the column as <groups>" in extract_text(get_element(path, "notes", "section"))
