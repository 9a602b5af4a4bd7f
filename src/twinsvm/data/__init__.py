"""Training rows: the dataset, its blocks in this process or on a cluster, and deduplication."""
