import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from twinsvm.io.readers.dialect import Dialect
from twinsvm.io.readers.records import read_records


@settings(max_examples=75, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.lists(st.text("a,\"'\n é", max_size=5), min_size=1, max_size=4), max_size=12),
    quote=st.sampled_from("\"'"),
    chunk_size=st.integers(1, 60),
    thread_count=st.integers(1, 3),
)
def test_read_records_round_trips_csv_module_output(rows, quote, chunk_size, thread_count):
    """Wherever the chunks end, and however many cells each row has."""
    text = io.StringIO()
    csv.writer(text, quotechar=quote, lineterminator="\n").writerows(rows)
    text.seek(0)
    chunks = list(read_records(text, Dialect(",", quote), 2, chunk_size, thread_count))
    assert [row for _, chunk in chunks for row in chunk.to_lists()] == rows
    assert [n for row_numbers, _ in chunks for n in row_numbers] == list(range(1, len(rows) + 1))
