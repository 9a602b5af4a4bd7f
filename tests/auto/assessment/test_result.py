import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from twinsvm import assess
from twinsvm.columns.findings import create_finding


@pytest.fixture(scope="module", params=["classification", "regression"])
def result(request):
    X = np.random.default_rng(0).normal(size=(100, 3))
    if request.param == "regression":
        return assess(LinearRegression(), X[:, :2], X.sum(axis=1))
    return assess(LogisticRegression(), X[:, :2], X.sum(axis=1) > 0)


def test_repr_is_one_line_with_primary_metric(result):
    metric = result.headline
    assert re.fullmatch("<Assessment: .{1,130}>", repr(result))
    assert f"{metric.title} {metric.format_value(metric.value)} (95% interval" in repr(result)


def test_html_repr_lists_metrics_and_escapes_text(result):
    text = "<script>alert(1)</script>"
    page = replace(result, method=text, findings=[create_finding("note", text)])._repr_html_()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == 2
    assert len(result.metrics) == 3
    for metric in result.metrics.values():
        assert f"{metric.title}</th><td>{metric.format_value(metric.value)}<" in page
