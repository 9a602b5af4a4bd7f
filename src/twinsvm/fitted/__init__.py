"""Fitted models as validated plain data, and the code that predicts from them."""
