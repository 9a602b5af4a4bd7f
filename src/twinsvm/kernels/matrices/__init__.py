"""Kernel matrices as solvers use them: stored, cached, implicit or low-rank."""
