"""Every public name is documented, and its docstring agrees with the code."""

import ast
import builtins
import doctest
import inspect
import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

import twinsvm
from twinsvm import IPTSVM, SSVM, PathSearchCV, Prepared
from twinsvm.columns import findings
from twinsvm.extend import Twin, parameters

ROOT = Path(__file__).parent.parent
SITE = runpy.run_path(str(ROOT / "docs/site/public_names.py"))
PUBLIC = {name: SITE["resolve"](name) for names in SITE["PAGES"].values() for name in names}
METHODS = {
    f"{name}.{method}": getattr(cls, method)
    for name, cls in PUBLIC.items()
    if inspect.isclass(cls)
    for method in SITE["methods"](cls)
}
ESTIMATORS = [name for name in twinsvm.__all__ if hasattr(getattr(twinsvm, name), "fit")]
NOT_USER_CONSTRUCTED = ("Assessment", "Comparison", "PlaneRows")


def parse_entries(obj, heading):
    """Return {name: (type, description)}. This shares no code with what writes the docstrings."""
    lines = inspect.cleandoc(obj.__doc__).splitlines()
    entries, names = {}, []
    for line in lines[lines.index(heading) + 2 :] if heading in lines else []:
        if line.startswith("--"):  # The line before was the next heading, and not an entry.
            del entries[names[0]]
            break
        if line.startswith(" "):
            entries |= {name: (entries[name][0], entries[name][1] + line) for name in names}
        elif line:
            listed, _, kind = line.partition(":")
            names = [name.strip(" *") for name in listed.split(",")]
            entries |= dict.fromkeys(names, (kind.strip(), ""))
    return entries


def list_described(obj, heading):
    return {name for name, (_, text) in parse_entries(obj, heading).items() if text.strip()}


@pytest.mark.parametrize("name", [name for name in PUBLIC | METHODS if "Warning" not in name])
def test_docstring_parameters_match_signature(name):
    obj = (PUBLIC | METHODS)[name]
    signature = inspect.signature(obj).parameters  # Fails if an annotation cannot be evaluated.
    if name.endswith(NOT_USER_CONSTRUCTED):
        return
    assert list_described(obj, "Parameters") == set(signature) - {"self"}
    for parameter, (kind, _) in parse_entries(obj, "Parameters").items():
        if "default=" in kind:
            assert (
                eval(kind.split("default=")[1], {"inf": float("inf")})
                == signature[parameter].default
            )


@pytest.mark.parametrize("name", ESTIMATORS)
def test_docstring_attributes_match_fitted_attributes(name):
    if name == "Prepared":
        model = Prepared(SSVM(kernel="linear"))
    elif name == "PathSearchCV":
        model = PathSearchCV(SSVM(kernel="linear"), {"C": [1]}, cv=2)
    else:
        model = getattr(twinsvm, name)(**{} if name.startswith("Auto") else {"kernel": "linear"})
    X, y = twinsvm.datasets.make_ripley(30, random_state=0)
    model.fit(pd.DataFrame(X, columns=["width", "height"]), y)
    fitted = {key for key in dir(model) if re.fullmatch("[^_].*_", key) and hasattr(model, key)}
    assert list_described(type(model), "Attributes") == fitted | ({"task"} & set(dir(model)))


@pytest.mark.parametrize("name", [*twinsvm.PLAIN_CLASSIFIERS, "SSVR"])
def test_model_docstring_cites_paper(name):
    titled_reference = r'^References\n-+\n(.+\n)*.*"\w'
    assert re.search(titled_reference, getattr(twinsvm, name).__doc__, re.MULTILINE)


def test_result_docstring_attributes_exist():
    X, y = twinsvm.datasets.make_ripley(30, random_state=0)
    by_noise = twinsvm.compare(["GaussianNB"], {"ripley": (X, y)}, cv=2, noise=[0])
    for result in (
        twinsvm.assess(SSVM(kernel="linear"), X, y),
        by_noise,
        by_noise.lowest,
        findings.UnseenCategoryWarning("colour", {"green": 1}),
        findings.OutOfRangeWarning("age", 1, "0 to 9"),
        findings.EmptyColumnWarning("age", 1, "0 to 9"),
    ):
        assert set() < list_described(type(result), "Attributes") <= set(dir(result))


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_example_is_self_contained(name):
    """Doctest runs the examples, but with their module's names, which would hide a lost import."""
    obj = PUBLIC[name]
    source = "".join(part.source for part in doctest.DocTestParser().get_examples(obj.__doc__))
    assert source or issubclass(obj, findings.NewRowsWarning)  # Their base class has the example.
    used, defined = set(), set(dir(builtins))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name):
            (used if isinstance(node.ctx, ast.Load) else defined).add(node.id)
        elif isinstance(node, ast.arg):
            defined.add(node.arg)
        elif isinstance(node, ast.alias | ast.ClassDef):
            defined.add(getattr(node, "asname", None) or node.name)
    assert used <= defined


def test_docstring_links_exist():
    text = "".join(obj.__doc__ for obj in (PUBLIC | METHODS).values())
    pages = set(re.findall(r"docs/[\w-]+\.md", text))
    assert pages
    assert {page for page in pages if not (ROOT / page).exists()} == set()


def test_api_page_lists_public_names():
    listed = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/api.md").read_text(encoding="utf-8")))
    assert {*twinsvm.__all__, *SITE["MODULES"]} <= listed


def test_parameters_decorator_keeps_user_docstring():
    @parameters
    class Documented(IPTSVM):
        """Minimises $C$ times a loss."""

        tau: float = 0.5

    @parameters
    class Undocumented(Twin):
        tau: float = 0.5

    assert Documented.__doc__ == "Minimises $C$ times a loss."
    assert Undocumented.__doc__ is None
