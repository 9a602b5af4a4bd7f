"""Limits that both the estimators and the table readers enforce."""

MAX_CLASSES = 1000
