"""The collector of findings."""

import numpy as np

from twinsvm.columns.findings import (
    FindingLog,
)


def test_finding_log_merges_repeated_messages_across_logs():
    log, other = FindingLog(), FindingLog()
    log.add("first", "A note.")
    log.add_rows("rows", "Skipped", np.array([4, 9]))
    log.add_rows("none", "Not logged", [])
    other.add_rows("rows", "Skipped", [12])
    other.add("first", "A note.")
    log.extend(other)
    assert [(finding.text, finding.parameters) for finding in log.findings] == [
        ("A note.", {}),
        ("Skipped (3 rows, the first being row 4).", {"first_row": 4, "row_count": 3}),
    ]
