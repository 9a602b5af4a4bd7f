"""Summarise the training columns, and test whether new rows are distributed as they were."""
