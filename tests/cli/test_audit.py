import numpy as np
import pandas as pd

import twinsvm


def test_audit_ranks_wrong_label_first_with_source_row(command, customers, tmp_path):
    frame = customers.assign(
        flagged="=1+1", churn=customers["churn"].map({"no": "-1", "yes": "+1"})
    )
    frame.loc[2, "churn"], frame.loc[70, "churn"] = None, "-1"
    data, output = tmp_path / "t.csv", tmp_path / "out.csv"
    data.write_bytes(b"Customers\n\n" + frame.to_csv(index=False).encode())
    outcome = command("audit", data, "--target", "churn", "-o", output)
    assert (outcome.status, outcome.out) == (0, "")
    table = pd.read_csv(output, dtype=str)
    added = ["row", "given_label", "suggested_label", "suspicion", "twinsvm_flagged", "source_row"]
    assert list(table) == added + list(frame)
    assert table.loc[0, added[:3]].tolist() == ["70", "-1", "+1"]
    assert len(table) == 79
    assert set(table["flagged"]) == {"'=1+1"}
    lines = data.read_bytes().decode().splitlines()
    assert [lines[int(row) - 1].split(",")[0] for row in table["source_row"]] == table[
        "id"
    ].tolist()
    assert table["suspicion"].astype(float).is_monotonic_decreasing
    assert "is an input" in command("audit", data, "-o", data).error


def test_audit_summarises_flags_by_class(command, saved):
    yes = np.arange(400) >= 200
    spend = np.random.default_rng(0).normal(size=400) + 10 * yes
    yes[205::20] = False
    names = [f"{n:04}" for n in range(400)]
    frame = pd.DataFrame({"spend": spend, "name": names, "constant": 1})
    frame["churn"] = np.where(yes, "yes", "no")
    outcome = command("audit", saved(frame), "--id", "name")
    assert list(outcome.table)[:2] == ["name", "row"]
    assert sorted(outcome.table.query("flagged == 'True'")["name"]) == names[205::20]
    assert "Labelled 'no': 10 of 210 rows flagged (4.8%); suggested 'yes' for 10." in outcome.err
    assert "Labelled 'yes': 0 of 190 rows flagged (0.0%)." in outcome.err
    assert "correct the wrong labels; do not drop the rows" in outcome.err
    assert "'constant'" in outcome.err


def test_audit_reports_target_leakage(command, customers, saved):
    frame = customers.assign(refund=(customers["churn"] == "yes").map({True: "a", False: "b"}))
    outcome = command("audit", saved(frame), "--target", "churn")
    assert outcome.err.count("Caution: Column 'refund' shows target leakage") == 1
    assert "Flagged 0 of 80 rows" in outcome.err


def test_train_ignores_audit_output_columns(command, saved, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 3)), columns=["a", "b", "c"])
    frame["label"] = random.choice(["no", "yes"], 200)
    output, path = tmp_path / "out.csv", tmp_path / "m.twinsvm"
    assert command("audit", saved(frame), "-o", output).status == 0
    result = command("train", output, "--model=iptsvm", "-o", path, "--json").json
    columns = twinsvm.load(path).preparation_.columns
    assert [column.name for column in columns if column.kind != "unused"] == ["a", "b", "c"]
    assert any("'given_label'" in text for text in result["notes"])
