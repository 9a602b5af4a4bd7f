"""Metrics of held-out predictions, their confidence intervals and their baselines."""
