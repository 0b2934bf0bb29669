QUICK = {
    "SupportVectorClassifier": {"n_components": 60},
    "IsolationForest": {"n_estimators": 10},
    "HistogramRatio": {"min_events": 0},
    "Perceptron": {"max_iter": 20},
    "MRMRSelector": {"n_features": 2, "n_subsamples": 3},
    "FilterSelector": {"n_features": 2},
    "WrapperSelector": {"n_features": 1, "cv": 2},
    "EmbeddedSelector": {"n_features": 2},
}

_REPEATS = {
    "LogisticRegression": "the check's classes are separable, so the loss has no minimum",
    "Perceptron": "it takes one event at a time, in a random order",
    "SupportVectorClassifier": "the default penalty follows the effective number of events",
    "KNeighborsClassifier": "k counts events, so a repeated one takes several places",
    "KNeighborsRegressor": "k counts events, so a repeated one takes several places",
    "ProjectedLikelihood": "the width of the kernel follows the effective number of events",
    "HistogramRatio": "no sample can fill a grid in the check's 30 features",
    "GaussianMixture": "its random starts are drawn from the rows",
    "MRMRSelector": "subsamples are drawn from the rows",
    "WrapperSelector": "the check passes a list of splits as cv, which here is a number",
}
EXCUSED = {
    name: {"check_sample_weight_equivalence_on_dense_data": reason}
    for name, reason in _REPEATS.items()
}
