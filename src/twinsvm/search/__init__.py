"""The evaluator of candidate models on folds, and the grid search that is built on it."""
