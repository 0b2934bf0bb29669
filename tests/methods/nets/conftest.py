import pytest

from mvakit.runtime import threads


@pytest.fixture(autouse=True, scope="package")
def _one_thread():
    """PyTorch's threads keep their cores busy while they wait, which slows other tests badly."""
    with threads.limit(1):
        yield
