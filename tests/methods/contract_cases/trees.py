_BOOSTING = ["GradientBoostingClassifier", "GradientBoostingRegressor"]
_ENSEMBLES = [*_BOOSTING, "RandomForestClassifier", "RandomForestRegressor", "AdaBoostClassifier"]

QUICK = {name: {"n_estimators": 10} for name in _ENSEMBLES}
QUICK |= {name: {"n_estimators": 15, "learning_rate": 0.3} for name in _BOOSTING}

EXCUSED = {
    name: {
        "check_sample_weight_equivalence_on_dense_data": "Weights have no scale, so an event of "
        "weight 2 is one event and not two: leaf sizes and random draws count it once."
    }
    for name in [*_ENSEMBLES, "DecisionTreeClassifier", "DecisionTreeRegressor"]
}
