"""Optional dependencies, and how to get them."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from mvakit.errors import Error

_EXTRA_OF = {
    "torch": "nets",
    "zuko": "nets",
    "captum": "nets",
    "onnxscript": "nets",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "xgboost": "xgboost",
    "distributed": "dask",
    "optuna": "tune",
    "alkaid": "fpga",
    "astropy": "astro",
}


def installed(package: str) -> bool:
    return find_spec(package) is not None


def install_command(package: str) -> str:
    return f'pip install ".[{_EXTRA_OF[package]}]"'


def check_installed(package: str, purpose: str) -> None:
    """Say how to install a package that is missing, without the time that importing it takes."""
    if not installed(package):
        raise Error(
            f"{purpose} needs {package}, which is not installed. "
            f"In mvakit's source folder, run: {install_command(package)}"
        )


def require(module: str, purpose: str) -> ModuleType:
    """Import an optional module, or say how to install it."""
    check_installed(module.partition(".")[0], purpose)
    return import_module(module)
