"""Small samples for the networks' tests."""

import numpy as np

from mvakit.methods.nets.training import outputs


def blobs(size=600, n_classes=2, seed=0):
    """Four features, of which the last says nothing."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, n_classes, size)
    centres = np.array([[0, 0, 0, 0], [2, 1, 0.5, 0], [0, 2.5, 0, 0]])
    return (rng.normal(size=(size, 4)) + centres[y]).astype(np.float32), y


def tracks(size=400, seed=0, side=7):
    """Noisy images with a horizontal track in class 0, and a vertical one in class 1."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, size)
    images = rng.normal(0, 0.5, (size, side, side))
    images[np.arange(size), rng.integers(0, side, size)] += 2
    return np.where(y[:, None, None], images.swapaxes(1, 2), images).astype(np.float32), y


def by_pytorch(estimator, X):
    """The raw outputs of the trained module."""
    return outputs(estimator._module, estimator._module_inputs(estimator._events(X))).numpy()
