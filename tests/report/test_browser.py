import shutil

import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.model_selection import StratifiedKFold

from twinsvm import IPTSVM, SSVM, SSVR, AutoSVM, Prepared

# Chromium's own background requests are not the page's.
BROWSER_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
LABELS = ["<img src=x onerror=alert(1)>", "</svg><script>alert(2)</script>", r"_$\frac{$ & 猫"]
COLUMNS = ["<script>alert(3)</script>", "{{ 7 * 7 }} $x^$ ]]>", '"><iframe src=x>']


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not installed: no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=BROWSER_ARGUMENTS)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Open a file on a phone's screen, and fail if it logs, requests or executes anything."""
    page, events = browser.new_page(viewport={"width": 360, "height": 740}, offline=True), []
    for event in ("console", "pageerror", "request", "websocket"):
        page.on(event, lambda payload: events.append(getattr(payload, "url", payload)))
    page.on("dialog", lambda dialog: (events.append(dialog), dialog.dismiss()))

    def open_file(path):
        page.goto(path.as_uri())
        assert events == [path.as_uri()]
        assert page.locator("script, img, iframe, object, a, [onerror]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        return page

    yield open_file
    page.close()


@pytest.mark.parametrize(("model", "width"), [(AutoSVM(cv=2), 3), (Prepared(IPTSVM()), 2)])
def test_report_escapes_markup_in_names(report, visit, model, width):
    X, y = make_blobs(120, width, centers=3, cluster_std=2.5, random_state=0)
    texts = {key: f"</title></pre><b id=out>{key}" for key in ("source", "target", "command")}
    table, labels = pd.DataFrame(X, columns=COLUMNS[:width]), pd.Series(LABELS)[y]
    page = visit(
        report(model, table, labels, notes=["<b id=out>note"], ids={COLUMNS[0]: labels}, **texts)[0]
    )

    assert page.locator("#out").count() == 0
    for text in (*texts.values(), "<b id=out>note"):
        assert text in page.inner_text("body")
    assert page.locator("#confusion thead th").all_inner_texts() == sorted(LABELS)
    assert any(name in page.inner_text("#importance") for name in COLUMNS)
    drawn = page.locator("svg text").all_text_contents()
    assert {LABELS[0], LABELS[2], *(COLUMNS[:2] if width == 2 else ())} <= set(drawn)
    assert all(svg.bounding_box()["height"] > 200 for svg in page.locator("svg").all())


def test_regression_report_escapes_markup_in_names(report, visit):
    X, y = make_blobs(60, 2, centers=3, random_state=0)
    table = pd.DataFrame({COLUMNS[0]: X[:, 0], COLUMNS[1]: pd.Series(LABELS)[y].to_numpy()})
    options = {"target": COLUMNS[2], "ids": {COLUMNS[0]: table[COLUMNS[1]]}}
    page = visit(report(Prepared(SSVR()), table, 1e6 * X.sum(axis=1), **options)[0])
    assert all(name in page.inner_text("#effects") for name in COLUMNS)
    assert any(label in page.inner_text("#suspects") for label in LABELS)


def test_report_fits_phone_and_paper_with_many_classes(report, visit):
    X, y = make_blobs(104, 1, centers=26, random_state=0)
    model, labels = Prepared(SSVM(multi_class="ovr")), [f"{label}{'W' * 80}" for label in y]
    page = visit(report(model, X, labels, cv=StratifiedKFold(2))[0])
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 1000})  # A4 within its margins.
    assert page.evaluate("document.documentElement.scrollWidth") <= 680
