"""Threads, the memory budget, devices, compilation, progress and messages."""
