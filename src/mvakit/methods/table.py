"""Every method of an analysis: its module, and its estimator for each task."""

from importlib import import_module
from typing import Any, NamedTuple

TASKS = ("classification", "regression", "anomaly", "clustering")


class Method(NamedTuple):
    module: str
    classification: str | None = None
    regression: str | None = None
    anomaly: str | None = None
    clustering: str | None = None

    def estimator(self, task: str) -> Any:
        return getattr(import_module(f"mvakit.methods.{self.module}"), getattr(self, task))


METHODS = {
    "bdt": Method("trees.boosting", "GradientBoostingClassifier", "GradientBoostingRegressor"),
    "adaboost": Method("trees.adaboost", "AdaBoostClassifier"),
    "forest": Method("trees.forest", "RandomForestClassifier", "RandomForestRegressor"),
    "tree": Method("trees.tree", "DecisionTreeClassifier", "DecisionTreeRegressor"),
    "hoeffding": Method("hoeffding", "HoeffdingTreeClassifier"),
    "xgboost": Method("xgboost", "XGBoostClassifier", "XGBoostRegressor"),
    "mlp": Method("nets.mlp", "MLPClassifier", "MLPRegressor"),
    "cnn": Method("nets.cnn", "CNNClassifier", "CNNRegressor"),
    "bnn": Method("nets.bnn", "BinarizedClassifier"),
    "fisher": Method("linear.fisher", "FisherDiscriminant"),
    "logistic": Method("linear.logistic", "LogisticRegression"),
    "perceptron": Method("linear.perceptron", "Perceptron"),
    "linear": Method("linear.regression", regression="LinearRegression"),
    "svm": Method("svm", "SupportVectorClassifier"),
    "likelihood": Method("likelihood", "ProjectedLikelihood"),
    "histogram": Method("histogram", "HistogramRatio"),
    "knn": Method("neighbours", "KNeighborsClassifier", "KNeighborsRegressor"),
    "cuts": Method("cuts", "RectangularCuts"),
    "isolation_forest": Method("anomaly", anomaly="IsolationForest"),
    "mahalanobis": Method("anomaly", anomaly="MahalanobisDistance"),
    "kmeans": Method("clustering", clustering="KMeans"),
    "mixture": Method("clustering", clustering="GaussianMixture"),
}

SELECTORS = {
    "mrmr": ("selection.mrmr", "MRMRSelector"),
    "cfs": ("selection.cfs", "CFSSelector"),
    "filter": ("selection.filters", "FilterSelector"),
    "wrapper": ("selection.wrapper", "WrapperSelector"),
    "embedded": ("selection.embedded", "EmbeddedSelector"),
}

# The public classes, and the module of each.
ESTIMATORS = {
    name: f"mvakit.methods.{module}"
    for module, *names in [*METHODS.values(), *SELECTORS.values()]
    for name in names
    if name
}
