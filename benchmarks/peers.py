"""Peers that need more than one line."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel


class PlainNewtonArmijo:
    """Kernel SSVM in the limit of its smoothing, as one would first write it in NumPy."""

    def __init__(self, gamma: float, C: float = 1.0) -> None:
        self.gamma, self.C = gamma, C

    def _compute_features(self, X):
        return np.column_stack([rbf_kernel(X, self.X, gamma=self.gamma), np.ones(len(X))])

    def fit(self, X, y):
        """Take Newton steps until the decrement is 1e-4 of the objective, as twinsvm does."""
        self.X = X
        signed = self._compute_features(X) * (2 * y - 1)[:, None]
        u = np.zeros(signed.shape[1])

        def objective(u):
            return self.C / 2 * np.sum(np.maximum(1 - signed @ u, 0) ** 2) + u @ u / 2

        for _ in range(100):
            slack = 1 - signed @ u
            active = signed[slack > 0]
            gradient = u - self.C * slack[slack > 0] @ active
            direction = -np.linalg.solve(np.eye(len(u)) + self.C * (active.T @ active), gradient)
            value, decrement, step = objective(u), -gradient @ direction, 1.0
            while objective(u + step * direction) > value - 1e-4 * step * decrement:
                step /= 2
            u = u + step * direction
            if decrement / 2 <= 1e-4 * value:
                break
        self.u = u
        return self

    def predict(self, X):
        """Return 0 or 1."""
        return (self._compute_features(X) @ self.u > 0).astype(int)


def create_intelex_svc(**settings):
    """Return scikit-learn-intelex's SVC, with a large cache."""
    from sklearnex.svm import SVC

    return SVC(cache_size=4000, **settings)


def create_rehline_svm(C):
    """Return ReHLine's linear SVM with the hinge loss."""
    from rehline import plq_Ridge_Classifier

    return plq_Ridge_Classifier(loss={"name": "svm"}, C=C)
