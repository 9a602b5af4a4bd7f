import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from twinsvm.auto.assessment.assess import assess
from twinsvm.report import figures, write_report

TWO_FOLDS = KFold(2, shuffle=True, random_state=0)


@pytest.fixture
def skip_rendering(monkeypatch):
    """Build the figures but do not convert them to SVG, which takes most of a report's time."""
    monkeypatch.setattr(figures, "render_inline_svg", lambda figure: "")


@pytest.fixture
def report(tmp_path):
    """Fit, assess and report; return the page's path and the assessment."""

    def write_page(model, X, y, sample_weight=None, cv=TWO_FOLDS, **options):
        assessment = assess(model, X, y, sample_weight=sample_weight, cv=cv)
        path, model = tmp_path / "report.html", model.fit(X, y, sample_weight=sample_weight)
        write_report(path, model=model, X=X, y=y, assessment=assessment, **options)
        return path, assessment

    return write_page


@pytest.fixture
def customers():
    """A table of every kind of column, in which `spend` and, less, `plan` decide the label."""
    rng, size = np.random.default_rng(0), 240
    X = pd.DataFrame(
        {
            "id": np.arange(size),
            "noise": rng.normal(size=size),
            "spend": rng.normal(size=size),
            "plan": rng.choice(["basic", "plus", None], size),
            "visits": pd.array(rng.choice([1, 2, 3, None], size), dtype="Int64"),
            "region": pd.Categorical(rng.choice(["north", "south"], size)),
            "joined": pd.to_datetime(rng.integers(0, 900, size), unit="D"),
        },
        index=np.arange(size)[::-1],
    )
    latent = X["spend"] + (X["plan"] == "plus") + rng.normal(0, 0.3, size)
    return X, np.where(latent > 0.4, "left", "stayed")
