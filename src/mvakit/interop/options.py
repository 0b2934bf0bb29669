"""What a user may have to say about another tool's model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mvakit.errors import Error

Category = str | int | float | bool
# For each feature: the categories that pandas turned into codes, or None for a plain column.
GivenCategories = Mapping[str, Sequence[Category] | None]

_ONLY_FOR = {
    "efficiency": "An efficiency applies only to TMVA's Cuts method.",
    "best_iteration": "The best iteration can be chosen only for a model file of XGBoost.",
    "categories": "Categories can be given only for a model file of XGBoost or LightGBM.",
    "outputs": "Outputs can be chosen only for an ONNX model.",
}


@dataclass(frozen=True)
class ImportOptions:
    """The keywords of `mvakit.load`."""

    efficiency: float | None = None
    best_iteration: bool | None = None
    categories: GivenCategories | None = None
    features: Sequence[str] | None = None
    outputs: str | Sequence[str] | None = None

    def allow_only(self, *names: str) -> None:
        for name, rule in _ONLY_FOR.items():
            if name not in names and getattr(self, name) is not None:
                raise Error(f"{rule} Leave that option out.")
