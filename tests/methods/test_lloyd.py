import numpy as np
import pytest

from mvakit.methods.lloyd import lloyd


@pytest.mark.parametrize(("width", "k"), [(1, 2), (3, 7), (20, 13)])
def test_skipping_events_gives_the_centres_of_the_plain_algorithm(width, k):
    rng = np.random.default_rng(k)
    x, w = rng.normal(size=(3000, width)), rng.lognormal(size=3000) - 0.2
    centres, history = x[:k], []
    for _ in range(25):
        squared = np.square(x[:, None] - centres).sum(axis=2)
        history.append(np.average(squared.min(axis=1), weights=w))
        members = (squared.argmin(axis=1) == np.arange(k)[:, None]) * w
        centres = members @ x / members.sum(axis=1, keepdims=True)
    found, losses = lloyd(x, w, x[:k], 25, 0)
    np.testing.assert_allclose(found, centres, atol=1e-9)
    np.testing.assert_allclose(losses, history[: len(losses)])
