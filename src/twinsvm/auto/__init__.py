"""Automatic models for raw tables, with their assessment, explanation and label audit."""
