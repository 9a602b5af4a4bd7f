"""Fitted encoders, which convert one kind of column to numeric features."""
