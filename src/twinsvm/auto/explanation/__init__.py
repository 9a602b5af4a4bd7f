"""Shapley values of the columns of a table."""
