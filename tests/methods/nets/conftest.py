import pytest

from mvakit import threads


@pytest.fixture(autouse=True, scope="package")
def _one_thread():
    """PyTorch's threads spin while they wait, which is ruinous beside other tests."""
    with threads.limit(1):
        yield
