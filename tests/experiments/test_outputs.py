from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB

from twinsvm import compare
from twinsvm.datasets import make_ripley

ODD = r"<script>|$x_1$ & 50% \input{a} [b]*"


@pytest.fixture(scope="module")
def result():
    sets = {
        name: make_ripley(40, random_state=n) for n, name in enumerate([ODD, *"abcde", "\x1b[2J"])
    }
    return compare({"=1+1": GaussianNB(), ODD: DummyClassifier()}, sets, cv=2)


@pytest.fixture(scope="module")
def output_directory(result, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("out") / "new"
    result.save(output_directory)
    return output_directory


def test_output_formats_agree(result, output_directory):
    folds = 100 * result.scores.query("dataset == 'a' and model == '=1+1'").score.to_numpy()
    cell = f"{folds.mean():.2f} ± {np.std(folds, ddof=1):.2f}"
    assert cell in str(result)
    assert f"**{cell}**" in (output_directory / "results.md").read_text("utf-8")
    assert f"<b>{cell}</b>" in (output_directory / "results.html").read_text("utf-8")
    assert cell.replace("±", r"$\pm$") in (output_directory / "results.tex").read_text("utf-8")
    sheet = pd.read_csv(output_directory / "summary.csv").set_index(["dataset", "model"])
    assert 100 * sheet["mean"]["a", "'=1+1"] == pytest.approx(folds.mean())
    assert (output_directory / "critical-difference.pdf").read_bytes().startswith(b"%PDF")


def test_repr_is_one_line(result):
    assert repr(result) == f"<Comparison of 2 models ('=1+1', {ODD!r}) on 7 data sets>"


def test_html_repr_shows_scores_and_escapes_names(result):
    fragment = ElementTree.fromstring(result._repr_html_())
    assert not fragment.findall(".//script")
    header, *rows = fragment.find("table").iter("tr")
    assert ["".join(cell.itertext()) for cell in header] == ["data set", "=1+1", ODD]
    assert rows[1].find("td/b").text.startswith(f"{100 * result.means['=1+1']['a']:.2f} ± ")
    assert all(text.count("$") < 2 for text in fragment.itertext())  # Jupyter would typeset it.


def test_output_formats_escape_names(result, output_directory):
    assert ODD in str(result)
    assert "\x1b" not in str(result)
    page = (output_directory / "results.html").read_text("utf-8")
    rendered = (
        MarkdownIt().enable("table").render((output_directory / "results.md").read_text("utf-8"))
    )
    for text in (page, rendered):
        assert "<script" not in text
        assert f">{ODD}</t" in unescape(text)
    escaped = r"\textbar{}\$x\_1\$ \& 50\% \textbackslash{}input\{a\} {[}b{]}{*} &"
    assert escaped in (output_directory / "results.tex").read_text("utf-8")
    for sheet in output_directory.glob("*.csv"):
        assert ",=1" not in sheet.read_text("utf-8")


def test_diagram_joins_only_insignificant_pairs(result):
    assert result.wilcoxon.p_holm.tolist() == pytest.approx([2 / 2**7])
    assert len(result.plot(Figure().subplots()).lines) == 2
    few = compare([GaussianNB(), DummyClassifier()], ["example:iris", "example:wine"], cv=2)
    assert len(few.plot(Figure().subplots()).lines) == 3
    assert "fewer than 6 data sets" in " ".join(str(few).split())


def test_comparison_saves_when_all_trials_fail(tmp_path):
    models = {name: DummyClassifier(strategy="constant") for name in "ab"}
    compare(models, ["example:iris", "example:wine"], cv=2).save(tmp_path)
    assert "| iris | failed | failed |" in (tmp_path / "results.md").read_text("utf-8")
