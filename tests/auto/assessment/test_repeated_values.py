"""With an id that rows share, the model and its score hold whether or not the values recur."""

import numpy as np
import pandas as pd
import pytest

from twinsvm import IPTSVM, SSVM, AutoSVM, Prepared, assess

pytestmark = pytest.mark.filterwarnings("error::twinsvm.columns.findings.NewRowsWarning")


def make_vendors(vendors, seed):
    """Return rows whose class, one of four, is that of their vendor."""
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(len(vendors), 2))).add_prefix("x")
    X["vendor"] = [f"V{vendor}" for vendor in vendors]
    return X, np.random.default_rng(0).integers(4, size=2000)[vendors]


def make_people(people, seed, name="subject", signal=0):
    """Return similar rows with one label for each person, which follows x0 by `signal`."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(2000, 6))
    labels = signal * centres[:, 0] + rng.normal(size=2000) > 0
    noise = np.random.default_rng(seed).normal(0, 0.3, (len(people), 6))
    X = pd.DataFrame(centres[people] + noise).add_prefix("x")
    return X.assign(**{name: people}), labels[people]


@pytest.mark.parametrize("model", [AutoSVM(cv=2), Prepared(IPTSVM())], ids=["auto", "plain"])
def test_model_uses_known_vendors(model):
    model.fit(*make_vendors(np.arange(1500) % 300, 1))
    assert model.score(*make_vendors(np.arange(900) % 300, 2)) > 0.97


def test_model_predicts_new_people_as_well_as_without_id():
    X, y = make_people(np.arange(1200) // 10, 1, signal=1.5)
    new_people = make_people(np.arange(120, 2000), 2, signal=1.5)
    model = AutoSVM(cv=3).fit(X, y)
    without_id = AutoSVM(cv=3, column_kinds={"subject": "unused"}).fit(X, y, groups=X["subject"])
    assert model.score(*new_people) > without_id.score(*new_people) - 0.04
    assert model.score(*make_people(np.arange(600) // 5, 3, signal=1.5)) > 0.97


@pytest.mark.parametrize("name", ["subject", "userid", "z"])
def test_assess_reports_both_scores_and_leads_with_lower(name):
    result = assess(Prepared(SSVM()), *make_people(np.arange(600) // 10, 1, name))
    assert result.headline == result.new_value_score
    assert result.interval[0] < 0.5 < result.interval[1]
    assert result.known_value_score.value > 0.95
    assert f"for new values of '{name}'" in result.method
    scores = f"{result.accuracy:.1%} for new values and"
    assert scores in result.notes[0]


def test_assess_reports_one_score_when_groups_or_category_are_given():
    X, y = make_vendors(np.arange(750) % 150, 1)
    by_group = assess(Prepared(SSVM()), X, y, groups=X["vendor"])
    by_row = assess(Prepared(SSVM(), column_kinds={"vendor": "category"}), X, y)
    assert by_group.known_value_score is by_row.new_value_score is None
    assert by_group.accuracy < 0.35
    assert by_row.accuracy > 0.97
