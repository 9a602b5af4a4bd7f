"""Fair comparisons of classifiers, and the experiments of the two papers."""
