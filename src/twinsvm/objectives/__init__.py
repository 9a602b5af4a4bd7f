"""Objective functions as data: losses, penalties, and the problem of one plane."""
