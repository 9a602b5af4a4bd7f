"""The training table: its rows, their dependence, the folds that respect it, and leakage."""
