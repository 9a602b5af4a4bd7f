"""Detection of wrong labels and targets from out-of-fold predictions."""
