"""Solvers of the primal problem, on blocks of explicit features."""
