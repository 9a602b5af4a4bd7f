"""Solvers of smooth primal problems whose features are columns of the kernel matrix."""
