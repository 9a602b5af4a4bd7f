"""Convert cells of text to numbers, dates, times, vectors and dictionary-encoded strings."""
