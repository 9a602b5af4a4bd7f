"""The cases of `run.py`. A model factory is a function of γ and C; ours start with a star."""

from importlib.util import find_spec
from typing import NamedTuple

from peers import PlainNewtonArmijo, create_intelex_svc, create_rehline_svm
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

import twinsvm
from twinsvm import IPTSVM, LSTSVM, NPSVM, RSSVM, SSVM, TBSVM, TPMSVM


class Suite(NamedTuple):
    """Every model on every set, at every C and every γ·d."""

    sets: str
    models: dict
    costs: tuple = (1,)
    widths: tuple = (1,)
    rows: int | None = None


def create_model_factory(model, label=None, **settings):
    """Return a model of ours under its label."""

    def build(gamma, C):
        return model(gamma=gamma, **settings | ({"C": C} if hasattr(model, "C") else {}))

    return {f"*{label or model.__name__}": build}


def create_all_factories(**settings):
    """Return every plain classifier."""
    models = (getattr(twinsvm, name) for name in twinsvm.PLAIN_CLASSIFIERS)
    return {k: v for model in models for k, v in create_model_factory(model, **settings).items()}


PLAIN_SVC = {"SVC": lambda gamma, C: SVC(gamma=gamma, C=C, cache_size=4000)}
KERNEL = PLAIN_SVC.copy()
if find_spec("sklearnex"):
    KERNEL["intelex"] = lambda gamma, C: create_intelex_svc(gamma=gamma, C=C)
HINGE = {"LinearSVC(hinge)": lambda gamma, C: LinearSVC(loss="hinge", C=C)}
REHLINE = {"ReHLine": lambda gamma, C: create_rehline_svm(C)}
SQUARED_HINGE = {"LinearSVC": lambda gamma, C: LinearSVC(C=C)}
NYSTROEM = {
    "Nystroem+LinearSVC": lambda gamma, C: make_pipeline(
        Nystroem(gamma=gamma, n_components=1000, random_state=0), LinearSVC(C=C)
    )
}
SPARSE_MODELS = create_model_factory(NPSVM) | create_model_factory(SSVM, kernel_map="implicit")
BINARY, LINEAR = "spambase phoneme magic letter_parity", "spambase magic a9a adult skin"
# The solvers' constants were chosen on BINARY and a9a, and never on these.
OTHER = "ijcnn1_continuous@20000 adult@8000 generated_10000 moons@10000 mnist_5k_parity"
MILLION = "generated_1000000"

SUITES = {
    "rbf": Suite(
        f"{BINARY} a9a@10000", create_model_factory(IPTSVM) | KERNEL, (0.1, 1, 10, 100, 1000)
    ),
    "rbf-other": Suite(OTHER, create_model_factory(IPTSVM) | KERNEL, (0.1, 3, 100)),
    "widths": Suite(
        "spambase magic@8000 generated_6000",
        create_model_factory(IPTSVM) | KERNEL,
        (1, 100),
        (1 / 30, 10),
    ),
    "classes": Suite("letter mnist_5k fashion_mnist_20k", create_model_factory(IPTSVM) | KERNEL),
    "few-kept": Suite("shuttle skin@50000", create_model_factory(IPTSVM) | SPARSE_MODELS | KERNEL),
    "small": Suite(
        "spambase phoneme digits letter", create_model_factory(IPTSVM) | KERNEL, (1, 100), rows=200
    ),
    "hinge": Suite(LINEAR, create_model_factory(IPTSVM, kernel="linear") | HINGE | REHLINE),
    "squared-hinge": Suite(LINEAR, create_model_factory(SSVM, kernel="linear") | SQUARED_HINGE),
    "models": Suite("spambase@2000 phoneme@2000 digits", create_all_factories() | PLAIN_SVC),
    "free-bias": Suite(
        f"{BINARY} adult@8000 mnist_5k letter letter@8000 shuttle@16000",
        create_model_factory(TPMSVM)
        | create_model_factory(NPSVM, "NPSVM(free)", bias="free")
        | PLAIN_SVC,
    ),
    "models-small": Suite("spambase phoneme", create_all_factories() | PLAIN_SVC, rows=200),
    "models-linear": Suite(
        "spambase magic letter", create_all_factories(kernel="linear") | SQUARED_HINGE
    ),
    "smooth": Suite(
        BINARY,
        create_model_factory(SSVM) | create_model_factory(RSSVM) | {"NumPy": PlainNewtonArmijo},
        rows=2000,
    ),
    "sor": Suite(
        "spambase phoneme",
        create_model_factory(IPTSVM)
        | {"sor": create_model_factory(IPTSVM, solver="sor")["*IPTSVM"]},
    ),
    "sparse-rbf": Suite(
        "sms_spam",
        {"*IPTSVM": lambda gamma, C: IPTSVM(), "SVC": lambda gamma, C: SVC(cache_size=4000)},
    ),
    "sparse-linear": Suite(
        "sms_spam",
        create_model_factory(IPTSVM, kernel="linear")
        | create_model_factory(SSVM, kernel="linear")
        | HINGE
        | SQUARED_HINGE,
    ),
    "million-tbsvm": Suite(MILLION, create_model_factory(TBSVM, kernel="linear") | SQUARED_HINGE),
    "million-lstsvm": Suite(
        MILLION,
        create_model_factory(LSTSVM, kernel="linear")
        | {"Ridge": lambda gamma, C: RidgeClassifier()},
    ),
    "landmarks": Suite(
        "generated_400000", create_model_factory(IPTSVM, n_landmarks=1000) | NYSTROEM
    ),
    "memory": Suite("adult", create_model_factory(IPTSVM, memory="500MB"), rows=48_842),
    "growth": Suite(
        f"generated_100000 {MILLION}",
        create_model_factory(IPTSVM, n_landmarks=1000)
        | create_model_factory(IPTSVM, "1GB", n_landmarks=1000, memory="1GB"),
    ),
}
