"""Multivariate analysis for particle and astroparticle physics.

`train` runs an analysis, `load` opens a model and `export` writes one for other programs. Each
method is also a scikit-learn estimator, such as `GradientBoostingClassifier`.

The names in `__all__` and the module `mvakit.stats` are public. Every other submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mvakit.errors import Error as Error
from mvakit.methods.table import ESTIMATORS as _ESTIMATORS
from mvakit.version import VERSION as _VERSION

__version__ = _VERSION

# Editors and type checkers read the first branch. Python runs the second, which imports each name
# on first use, so that `--help` and `apply` do not wait for scikit-learn or PyTorch.
if TYPE_CHECKING:
    from mvakit import stats as stats
    from mvakit.analysis.output.comparing import compare as compare
    from mvakit.analysis.output.results import open_run as open_run
    from mvakit.analysis.run import train as train
    from mvakit.apply.loading import load as load
    from mvakit.interop.exporting import export as export
    from mvakit.methods.anomaly import IsolationForest as IsolationForest
    from mvakit.methods.anomaly import MahalanobisDistance as MahalanobisDistance
    from mvakit.methods.clustering import GaussianMixture as GaussianMixture
    from mvakit.methods.clustering import KMeans as KMeans
    from mvakit.methods.cuts import RectangularCuts as RectangularCuts
    from mvakit.methods.generation.flow import NormalisingFlow as NormalisingFlow
    from mvakit.methods.generation.mixture import MixtureGenerator as MixtureGenerator
    from mvakit.methods.histogram import HistogramRatio as HistogramRatio
    from mvakit.methods.hoeffding import HoeffdingTreeClassifier as HoeffdingTreeClassifier
    from mvakit.methods.likelihood import ProjectedLikelihood as ProjectedLikelihood
    from mvakit.methods.linear.fisher import FisherDiscriminant as FisherDiscriminant
    from mvakit.methods.linear.logistic import LogisticRegression as LogisticRegression
    from mvakit.methods.linear.perceptron import Perceptron as Perceptron
    from mvakit.methods.linear.regression import LinearRegression as LinearRegression
    from mvakit.methods.neighbours import KNeighborsClassifier as KNeighborsClassifier
    from mvakit.methods.neighbours import KNeighborsRegressor as KNeighborsRegressor
    from mvakit.methods.nets.autoencoder import Autoencoder as Autoencoder
    from mvakit.methods.nets.bnn import BinarizedClassifier as BinarizedClassifier
    from mvakit.methods.nets.cnn import CNNClassifier as CNNClassifier
    from mvakit.methods.nets.cnn import CNNRegressor as CNNRegressor
    from mvakit.methods.nets.deepsets import DeepSetsClassifier as DeepSetsClassifier
    from mvakit.methods.nets.deepsets import DeepSetsRegressor as DeepSetsRegressor
    from mvakit.methods.nets.mlp import MLPClassifier as MLPClassifier
    from mvakit.methods.nets.mlp import MLPRegressor as MLPRegressor
    from mvakit.methods.nets.prototypes import PrototypeClassifier as PrototypeClassifier
    from mvakit.methods.nets.rnn import RNNClassifier as RNNClassifier
    from mvakit.methods.nets.rnn import RNNRegressor as RNNRegressor
    from mvakit.methods.nets.transformer import TransformerClassifier as TransformerClassifier
    from mvakit.methods.nets.transformer import TransformerRegressor as TransformerRegressor
    from mvakit.methods.selection.cfs import CFSSelector as CFSSelector
    from mvakit.methods.selection.embedded import EmbeddedSelector as EmbeddedSelector
    from mvakit.methods.selection.filters import FilterSelector as FilterSelector
    from mvakit.methods.selection.mrmr import MRMRSelector as MRMRSelector
    from mvakit.methods.selection.wrapper import WrapperSelector as WrapperSelector
    from mvakit.methods.svm import SupportVectorClassifier as SupportVectorClassifier
    from mvakit.methods.trees.adaboost import AdaBoostClassifier as AdaBoostClassifier
    from mvakit.methods.trees.boosting import (
        GradientBoostingClassifier as GradientBoostingClassifier,
    )
    from mvakit.methods.trees.boosting import GradientBoostingRegressor as GradientBoostingRegressor
    from mvakit.methods.trees.forest import RandomForestClassifier as RandomForestClassifier
    from mvakit.methods.trees.forest import RandomForestRegressor as RandomForestRegressor
    from mvakit.methods.trees.tree import DecisionTreeClassifier as DecisionTreeClassifier
    from mvakit.methods.trees.tree import DecisionTreeRegressor as DecisionTreeRegressor
    from mvakit.methods.xgboost import XGBoostClassifier as XGBoostClassifier
    from mvakit.methods.xgboost import XGBoostRegressor as XGBoostRegressor
    from mvakit.model.model import Model as Model
    from mvakit.watching.run import watch as watch
else:
    _MODULE_OF = {
        "train": "mvakit.analysis.run",
        "open_run": "mvakit.analysis.output.results",
        "compare": "mvakit.analysis.output.comparing",
        "load": "mvakit.apply.loading",
        "export": "mvakit.interop.exporting",
        "watch": "mvakit.watching.run",
        "Model": "mvakit.model.model",
        **_ESTIMATORS,
    }
    __all__ = ["Error", "__version__", "stats", *_MODULE_OF]

    def __getattr__(name: str) -> object:
        if name == "stats":
            return import_module("mvakit.stats")
        if name in _MODULE_OF:
            return getattr(import_module(_MODULE_OF[name]), name)
        raise AttributeError(f"module 'mvakit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
