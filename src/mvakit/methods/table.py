"""Every method of an analysis, and where its estimators are. Nothing is imported until used."""

from importlib import import_module
from typing import Any, Literal, NamedTuple

EstimatorType = Literal["classifier", "regressor", "outlier_detector", "clusterer", "generator"]


class MethodEntry(NamedTuple):
    """A module of `mvakit.methods`, and the name of its class for each type of estimator."""

    module: str
    classifier: str | None = None
    regressor: str | None = None
    outlier_detector: str | None = None
    clusterer: str | None = None
    generator: str | None = None

    def estimator(self, estimator_type: EstimatorType) -> Any:
        return _imported(self.module, getattr(self, estimator_type))


METHODS = {
    "bdt": MethodEntry("trees.boosting", "GradientBoostingClassifier", "GradientBoostingRegressor"),
    "adaboost": MethodEntry("trees.adaboost", "AdaBoostClassifier"),
    "forest": MethodEntry("trees.forest", "RandomForestClassifier", "RandomForestRegressor"),
    "tree": MethodEntry("trees.tree", "DecisionTreeClassifier", "DecisionTreeRegressor"),
    "hoeffding": MethodEntry("hoeffding", "HoeffdingTreeClassifier"),
    "xgboost": MethodEntry("xgboost", "XGBoostClassifier", "XGBoostRegressor"),
    "mlp": MethodEntry("nets.mlp", "MLPClassifier", "MLPRegressor"),
    "cnn": MethodEntry("nets.cnn", "CNNClassifier", "CNNRegressor"),
    "bnn": MethodEntry("nets.bnn", "BinarizedClassifier"),
    "deepsets": MethodEntry("nets.deepsets", "DeepSetsClassifier", "DeepSetsRegressor"),
    "transformer": MethodEntry("nets.transformer", "TransformerClassifier", "TransformerRegressor"),
    "rnn": MethodEntry("nets.rnn", "RNNClassifier", "RNNRegressor"),
    "prototypes": MethodEntry("nets.prototypes", "PrototypeClassifier"),
    "fisher": MethodEntry("linear.fisher", "FisherDiscriminant"),
    "logistic": MethodEntry("linear.logistic", "LogisticRegression"),
    "perceptron": MethodEntry("linear.perceptron", "Perceptron"),
    "linear": MethodEntry("linear.regression", regressor="LinearRegression"),
    "svm": MethodEntry("svm", "SupportVectorClassifier"),
    "likelihood": MethodEntry("likelihood", "ProjectedLikelihood"),
    "histogram": MethodEntry("histogram", "HistogramRatio"),
    "knn": MethodEntry("neighbours", "KNeighborsClassifier", "KNeighborsRegressor"),
    "cuts": MethodEntry("cuts", "RectangularCuts"),
    "isolation_forest": MethodEntry("anomaly", outlier_detector="IsolationForest"),
    "mahalanobis": MethodEntry("anomaly", outlier_detector="MahalanobisDistance"),
    "autoencoder": MethodEntry("nets.autoencoder", outlier_detector="Autoencoder"),
    "kmeans": MethodEntry("clustering", clusterer="KMeans"),
    "mixture": MethodEntry("clustering", clusterer="GaussianMixture", generator="MixtureGenerator"),
    "flow": MethodEntry("generation.flow", generator="NormalisingFlow"),
}

SELECTORS = {
    "mrmr": ("selection.mrmr", "MRMRSelector"),
    "cfs": ("selection.cfs", "CFSSelector"),
    "filter": ("selection.filters", "FilterSelector"),
    "wrapper": ("selection.wrapper", "WrapperSelector"),
    "embedded": ("selection.embedded", "EmbeddedSelector"),
}

# The classes that lie in another module than the rest of their method.
_ELSEWHERE = {"MixtureGenerator": "generation.mixture"}

# The public classes, and the module of each.
ESTIMATORS = {
    name: f"mvakit.methods.{_ELSEWHERE.get(name, module)}"
    for module, *names in [*METHODS.values(), *SELECTORS.values()]
    for name in names
    if name
}


def methods_for(estimator_type: EstimatorType) -> list[str]:
    return [name for name, entry in METHODS.items() if getattr(entry, estimator_type)]


def is_built_in(estimator_class: type) -> bool:
    return ESTIMATORS.get(estimator_class.__name__) == estimator_class.__module__


def method_of(estimator_class: type, estimator_type: EstimatorType) -> str | None:
    """The method of a class of ours, or a name for a user's subclass. None for another type."""
    names = {getattr(entry, estimator_type): name for name, entry in METHODS.items()}
    for parent in filter(is_built_in, estimator_class.__mro__):
        if parent.__name__ in names:
            return names[parent.__name__] if parent is estimator_class else estimator_class.__name__
    return None


def selector_class(name: str) -> Any:
    return _imported(*SELECTORS[name])


def _imported(module: str, name: str) -> Any:
    return getattr(import_module(f"mvakit.methods.{_ELSEWHERE.get(name, module)}"), name)
