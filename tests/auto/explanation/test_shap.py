import numpy as np
import pandas as pd
import pytest
import shap
from sklearn.linear_model import LogisticRegression

from twinsvm import AutoSVM, Prepared, explain

pytestmark = pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.NewRowsWarning")


@pytest.fixture(scope="module")
def loans():
    rng, count = np.random.default_rng(0), 80
    X = pd.DataFrame(
        {
            "debt": np.where(np.arange(count) % 9, rng.normal(size=count), np.nan),
            "grade": pd.Categorical(rng.choice([10, 20, 30], count)),
            "insured": rng.random(count) < 0.5,
            "home": rng.choice(["own", "rent", None], count),
            "opened": pd.to_datetime(rng.integers(0, 900, count), unit="D"),
        }
    )
    risk = X["debt"].fillna(0) + (X["grade"] == 10) + X["insured"] + (X["home"] == "rent")
    return X, np.where(risk > 1, "bad", "good")


def assert_matches_explain(explanation, model, X, tolerance):
    expected = explain(model, X[:2], "good", background=X).to_numpy()
    np.testing.assert_allclose(explanation.base_values[:, 1], expected[:, 0], atol=1e-5)
    np.testing.assert_allclose(explanation.values[..., 1], expected[:, 1:], atol=tolerance)


@pytest.mark.parametrize("model", [AutoSVM(cv=2), Prepared(LogisticRegression())], ids=repr)
def test_shap_explainer_matches_explain_on_numeric_frame(loans, model):
    X, y = loans[0].iloc[:, :3], loans[1]
    numbers = X.astype(float)
    explanation = shap.Explainer(model.fit(X, y).predict_proba, numbers)(numbers[:2])
    assert_matches_explain(explanation, model, X, 1e-5)


def test_shap_kernel_explainer_matches_explain_on_strings_and_dates(loans):
    X, y = loans[0].drop(columns="debt"), loans[1]
    model = Prepared(LogisticRegression()).fit(X, y)
    assert_matches_explain(shap.KernelExplainer(model.predict_proba, X)(X[:2]), model, X, 1e-5)
    assert model.feature_names_in_.tolist() == list(X)


def test_shap_explainer_accepts_masker_of_object_arrays(loans):
    X, y = loans
    model, background = Prepared(LogisticRegression()).fit(X, y), X.to_numpy(object)
    explainer = shap.Explainer(
        model.predict_proba, lambda mask, row: np.where(mask, row, background), algorithm="exact"
    )
    assert_matches_explain(explainer(X[:2]), model, X, 1e-5)
