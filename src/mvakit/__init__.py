"""Multivariate analysis for particle and astroparticle physics.

The names in `__all__` and the module `mvakit.stats` are public. Every other submodule is private.
"""

from importlib import import_module
from typing import Any

from mvakit.errors import Error
from mvakit.methods.table import ESTIMATORS as _ESTIMATORS
from mvakit.version import VERSION as __version__

# Imported on first use, so that `--help` and `apply` never pay for scikit-learn or PyTorch.
_LAZY = {
    "train": "mvakit.analysis.run",
    "load": "mvakit.apply.loading",
    "export": "mvakit.interop.exporting",
    "Model": "mvakit.model.model",
    **_ESTIMATORS,
}

__all__ = ["Error", "__version__", "stats", *_LAZY]


def __getattr__(name: str) -> Any:
    if name == "stats":
        return import_module("mvakit.stats")
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'mvakit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
