"""The keys of a method that a model in integers cannot follow."""

from mvakit.analysis.config.methods import MethodSettings
from mvakit.analysis.training.estimators import Trainable
from mvakit.errors import Error
from mvakit.methods.fixed_point.base import FixedPointMethod

_DONE_BY_THE_PORTS = ("standardise", "range", "fill")
_NEED_FLOATING_POINT = {
    "construct": "List the constructed expressions among its features instead.",
    "decorrelate": "Remove one of them.",
    "pretrain": "Remove one of them.",
    "interval": "Remove one of them.",
}


def check_fixed_point(
    estimator: Trainable, given: MethodSettings, transform: tuple[str, ...]
) -> None:
    if not (isinstance(estimator, FixedPointMethod) and estimator._budget):
        return
    for key, advice in _NEED_FLOATING_POINT.items():
        if getattr(given, key):
            raise Error(
                f"fixed_point does not work with {key}, which needs floating point. {advice}"
            )
    for name in transform:
        if name not in _DONE_BY_THE_PORTS:
            raise Error(
                f"fixed_point does not work with the transform {name}, which needs floating point. "
                "Remove it, or write it into the features, as in log(pt)."
            )
