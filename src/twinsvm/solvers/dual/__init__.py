"""Solvers of the box-constrained dual problem, from inner products of the rows."""
