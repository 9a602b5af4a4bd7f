"""One reader for each file format. Each yields blocks of cells as Arrow arrays."""
