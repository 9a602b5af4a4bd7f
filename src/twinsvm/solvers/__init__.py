"""The optimisation algorithms, in three families behind `interface.Solver`."""
