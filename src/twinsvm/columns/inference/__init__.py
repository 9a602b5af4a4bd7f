"""Infer the kind of each column of a parsed training table."""
