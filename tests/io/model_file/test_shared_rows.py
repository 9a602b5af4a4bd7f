import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from samples import generate_blobs
from scipy import sparse

from twinsvm import IPTSVM, LSTSVM, SSVM, AutoSVR, Prepared, save
from twinsvm.io.model_file import shared_rows
from twinsvm.io.model_file.shared_rows import decode_shared_rows, select_rows, share_rows
from twinsvm.io.model_file.training_rows import RowMatrix, count_training_rows, merge_rows

X, y = generate_blobs(200)


def round_trip(matrices):
    stored, selections = share_rows(matrices)
    return [select_rows(decode_shared_rows(stored), selections[id(m.rows)]) for m in matrices]


@given(
    arrays(float, (9, 3), elements=st.floats(-1e30, 1e30)),
    arrays(float, (2, 3), elements=st.just(0.0) | st.floats(1e-9, 1e9)),
    st.permutations(range(5)),
)
def test_share_rows_preserves_every_bit(rows, scales, order):
    matrices = [
        RowMatrix(rows[:5] * scales[0], scales[0]),
        RowMatrix(rows[2:] * scales[1], scales[1]),
        RowMatrix(rows[::2].astype(np.float32)),
        RowMatrix(np.asfortranarray(rows[3:6])),
        RowMatrix(np.nextafter(rows[:2], np.inf)),
    ]
    matrices = [matrices[index] for index in order]
    for (expected, *_), actual in zip(matrices, round_trip(matrices), strict=True):
        assert (actual.dtype, actual.strides) == (expected.dtype, expected.strides)
        assert actual.tobytes() == expected.tobytes()


def test_share_rows_preserves_sparse_rows():
    rows = sparse.csr_array(X * (X > 1))
    matrices = [RowMatrix(rows[:150]), RowMatrix(rows[100:]), RowMatrix(rows[:9].astype("f4"))]
    for (expected, *_), actual in zip(matrices, round_trip(matrices), strict=True):
        assert actual.dtype == expected.dtype
        assert not (actual != expected).nnz


def test_merge_rows_recognises_scaled_and_rounded_copies():
    scales = np.array([[0.3, 1.7, 0, 5.1], [0.9, 0.2, 1.1, 7]])
    matrices = [RowMatrix(X[:120] * scales[0], scales[0]), RowMatrix(X[60:] * scales[1], scales[1])]
    distinct, indices = merge_rows([*matrices, RowMatrix(X[::-1].astype(np.float32))])
    assert len(distinct) == 200
    assert indices[2].tolist() == list(reversed(range(200)))


def test_select_rows_refuses_more_than_memory(monkeypatch):
    monkeypatch.setattr(shared_rows, "get_memory_budget", lambda: 1000)
    with pytest.raises(ValueError, match="would unpack to"):
        round_trip([RowMatrix(X)])


def test_saved_indicators_take_less_than_a_byte_each(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).choice(list("abcdefghij"), (200, 20)))
    save(Prepared(LSTSVM()).fit(table, y), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 200 * 200


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (LSTSVM(), 200),
        (Prepared(LSTSVM()), 200),
        (SSVM(n_landmarks=30), 30),
        (Prepared(SSVM(n_landmarks=30)), 30),
        (AutoSVR(n_landmarks=30, cv=2), 0),
        (Prepared(IPTSVM(kernel="linear")), 0),
    ],
    ids=str,
)
def test_count_training_rows_counts_distinct_rows(estimator, expected):
    assert count_training_rows(estimator.fit(np.r_[X, X[:9]], np.r_[y, y[:9]])) == expected
