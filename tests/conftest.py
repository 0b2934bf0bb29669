import os
from pathlib import Path

import pytest
from hypothesis import settings

collect_ignore = [
    "interop/xgboost_versions",  # importing its script writes a file
    "analysis/toy",  # which is imported as a part of mvakit
]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference files beside the checkout, which are not ours to commit."""
    folder = Path(os.environ.get("MVAKIT_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{folder} is absent")
    return folder


@pytest.fixture(scope="session")
def cluster():
    """A Dask client of two worker processes. Its address is `cluster.scheduler.address`."""
    pytest.importorskip("distributed")
    from clusters import loopback_cluster

    with loopback_cluster() as client:
        yield client


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """The folder that `mvakit demo` writes. Copy it before changing it."""
    from mvakit.analysis.demo import demo

    folder = tmp_path_factory.mktemp("demo") / "demo-run"
    demo(folder)
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pytest_collection_modifyitems(config, items):
    if config.option.markexpr != "external":
        for item in (item for item in items if item.get_closest_marker("external")):
            item.add_marker(pytest.mark.skip(reason="run by make test-external"))
