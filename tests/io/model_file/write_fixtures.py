"""Write the files of the current format, which every later release must open.

PYTHONPATH=tests python tests/io/model_file/write_fixtures.py

Run it only for a format version that is not released yet. Together, the files hold every record.
"""

import json
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from mixed_tables import build_learned_expansion, build_local_expansion
from scipy import sparse

from twinsvm import IPTSVM, SSVM, AutoSVR, Prepared, load, save
from twinsvm.cli import main
from twinsvm.columns.encoders.calendar import CalendarEncoder
from twinsvm.columns.findings import Finding
from twinsvm.fitted.local import LocalMember
from twinsvm.fitted.member import Member
from twinsvm.fitted.rule import MarginOffsets
from twinsvm.io.model_file.archive import FORMAT_VERSION
from twinsvm.runtime.messages import Option, build_message


def generate_table(row_count):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=row_count)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, row_count), "D")
    columns = {
        "mass": [f"{70 + 8 * value:.1f} kg" for value in signal],
        "depth": np.where(rng.random(row_count) < 0.1, -9999, rng.normal(size=row_count).round(2)),
        "colour": rng.choice(["red", "blue"], row_count),
        "tags": [";".join(rng.choice(list("abcde"), 2, replace=False)) for _ in signal],
        "day": days.strftime("%d/%m/%Y"),
        "memo": [f"a {'good' if v > 0 else 'bad'} day in room {i}" for i, v in enumerate(signal)],
    }
    return pd.DataFrame(columns), signal + 0.5 * rng.normal(size=row_count)


def train_classifier(table, labels):
    """Return the command line's model, which has an origin and a recorded score."""
    with tempfile.TemporaryDirectory() as directory:
        table.assign(label=labels).to_csv(f"{directory}/table.csv", index=False)
        with suppress(SystemExit):
            main(["train", f"{directory}/table.csv", "--text", "memo", "-o", f"{directory}/model"])
        return load(f"{directory}/model")


def add_members_of_large_tables(model, table):
    """Add a local and a learned member, which a search tries only on many rows."""
    predictor, features = model.predictor_, model.prepare_features(table)
    head, rule = predictor.head, predictor.members[0].rule
    members = (
        LocalMember(build_local_expansion(features, 1), rule),
        Member(build_learned_expansion(features, 1), rule),
    )
    extra = {"slopes": [0.9, 0.8], "shifts": [0.1, -0.2], "weights": [0.05, 0.02]}
    head = replace(head, **{name: np.r_[getattr(head, name), v] for name, v in extra.items()})
    model.predictor_ = replace(predictor, members=predictor.members + members, head=head)


def build_offset_model(table, labels):
    """Return a twin model with a margin offset, a calendar, and a finding that names an option."""
    model = Prepared(IPTSVM()).fit(table, labels)
    index = table.columns.get_loc("day")
    model.preparation_ = replace(
        model.preparation_, calendars={index: CalendarEncoder(("season",))}
    )
    features = model.prepare_features(table)
    predictor = model.estimator_.fit(features, labels).predictor_
    offsets = MarginOffsets("signed", np.array([0]), np.array([0.25]))
    member = replace(predictor.members[0], rule=replace(predictor.members[0].rule, offsets=offsets))
    model.estimator_.predictor_ = replace(predictor, members=(member,))
    model.background_ = features[:5]
    model.findings_ = [Finding("example", build_message(t"Set {Option('cv', 3)}."), "note", {})]
    return model


def write_fixtures(directory):
    table, target = generate_table(80)
    labels, columns = np.where(target > 0.5, "yes", "no"), table.drop(columns="memo")
    regressor = AutoSVR().fit(columns, target)
    add_members_of_large_tables(regressor, columns)
    counts = sparse.random_array((80, 300), density=0.03, rng=0, format="csr").ceil()
    models = {
        "auto": train_classifier(table, labels),
        "regressor": regressor,
        "offset": build_offset_model(columns, labels),
        "sparse": Prepared(SSVM()).fit(counts, labels),
    }
    rows, sparse_rows = table[:6], counts[:2].toarray().astype(int)
    expected = {"rows": rows.to_dict("list"), "sparse_rows": sparse_rows.tolist()}
    directory.mkdir(exist_ok=True)
    for name, model in models.items():
        save(model, directory / f"{name}.twinsvm")
        predict = model.predict_interval if model is regressor else model.decision_function
        expected[name] = predict(sparse_rows if name == "sparse" else rows).tolist()
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_fixtures(Path(__file__).with_name(f"format_{FORMAT_VERSION}"))
