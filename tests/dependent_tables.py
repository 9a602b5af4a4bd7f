"""Generated tables whose rows depend on each other. The label is unrelated to the columns.

Each function returns a training table, its labels, new rows and their labels.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def _make_noise(rng, rows, columns=5):
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")


def make_daily_series(seed):
    """The columns and the label's driver are independent AR(1) series."""
    rng = np.random.default_rng(seed)
    series = lfilter([1], [1, -0.99], rng.normal(size=(21_500, 6)), axis=0)[500:]
    table = pd.DataFrame(series[:, :5]).add_prefix("x")
    table["day"] = pd.date_range("1980-01-01", periods=len(table))
    labels = (series[:, 5] > 0).astype(int)
    return table[:1000], labels[:1000], table[1000:], labels[1000:]


def make_patients(seed):
    """Five rows and one label a patient."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(1150), 5)
    table = _make_noise(rng, len(patient)) + rng.normal(size=(1150, 5))[patient]
    table["patient_id"] = [f"P{number:04}" for number in patient]
    labels = rng.integers(2, size=1150)[patient]
    return table[:750], labels[:750], table[750:], labels[750:]


def make_invoices(seed):
    """Rows sorted by class, with a number that rises by uneven steps."""
    rng = np.random.default_rng(seed)
    table = _make_noise(rng, 4600).assign(invoice_no=np.cumsum(rng.integers(1, 40, 4600)))
    return table[:600], np.repeat([0, 1], 300), table[600:], rng.integers(2, size=4000)


def make_exports(seed):
    """Three exports of the same rows, which differ only in their date."""
    rng = np.random.default_rng(seed)
    table, labels = _make_noise(rng, 4300), rng.integers(2, size=4300)
    days = pd.date_range("2024-01-01", periods=4, freq="MS")
    stacked = pd.concat([table[:300].assign(exported=day) for day in days[:3]], ignore_index=True)
    return stacked, np.tile(labels[:300], 3), table[300:].assign(exported=days[3]), labels[300:]


def make_oversampled(seed):
    """Ten columns of 0 and 1. The rare class is oversampled until the classes are balanced."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(2, size=(5000, 10))).add_prefix("x")
    rows = np.r_[np.arange(1000), rng.integers(100, size=800)]
    return table.iloc[rows], (rows < 100).astype(int), table[1000:], np.arange(4000) % 2


TABLES = (make_daily_series, make_patients, make_invoices, make_exports, make_oversampled)


def make_irrelevant_date(seed):
    """Independent rows of one month, whose label follows two columns. New rows come a year on."""
    rng = np.random.default_rng(seed)
    table = _make_noise(rng, 4500, 4)
    labels = (table["x0"] + table["x1"] + 0.45 * rng.normal(size=4500) > 0).to_numpy(int)
    days = rng.integers(30, size=4500) + 365 * (np.arange(4500) >= 500)
    table["day"] = pd.Timestamp("2023-03-01") + pd.to_timedelta(days, "D")
    return table[:500], labels[:500], table[500:], labels[500:]


def make_coarse(seed):
    """Few enough patterns that new rows really do repeat. Each pattern has its own label."""
    rng = np.random.default_rng(seed)
    cells = rng.integers(4, size=(4800, 3))
    labels = rng.integers(2, size=(4, 4, 4))[*cells.T] ^ (rng.random(4800) < 0.05)
    table = pd.DataFrame(np.array(list("abcd"))[cells]).add_prefix("c")
    return table[:800], labels[:800], table[800:], labels[800:]
