"""Estimators that take a raw table: `AutoSVM`, `Prepared` and their interface."""
