task: regression
samples:
- name: events
  files:
  - ../events.csv
  weight: w
target: 2 + floor(event / 2) % 7
target_transform: log
features:
- pt
- met
parameters: []
exclude: []
categorical: []
missing: []
event_id: floor(event / 2)
group:
  weight: pt
spectators: []
negative_weights: subtract
skip_damaged: false
folds: 2
seed: 0
methods:
  bdt:
    method: bdt
    transform: []
    select: null
    tune: null
    decorrelate: null
    calibrate: false
    categorical_features: null
    early_stopping: auto
    l2_regularization: 3.0
    learning_rate: auto
    loss: squared_error
    max_bins: 255
    max_depth: 2
    max_features: null
    max_trees: null
    min_samples_leaf: 5
    monotonic_cst: null
    n_estimators: 4
    n_iter_no_change: 40
    quantile: 0.9
    random_strength: 1.5
    refit: auto
    subsample: auto
    validation_fraction: 0.15
cut:
  merit: asimov
  background_uncertainty: 0.0
  min_background: 10.0
working_points: []
blind: true
studies:
  learning_curve: false
  shuffled_labels: false
  what_to_simulate: false
