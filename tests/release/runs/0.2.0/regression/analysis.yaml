task: regression
samples:
- name: events
  files:
  - ../events.csv
  weight: w
target: energy
features:
- pt
- met
parameters: []
exclude: []
categorical: []
missing: []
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
  linear:
    method: linear
    transform:
    - standardise
    - fill
    select: null
    tune: null
    decorrelate: null
    calibrate: false
    alpha: 0.0
    batch_size: 64
    decay: auto
    epsilon: 1.35
    learning_rate: auto
    loss: squared_error
    max_iter: 200
    momentum: 0.9
    penalty: l2
    solver: newton
    tol: 1.0e-08
  blend:
    method: blend
    of:
    - bdt
    - linear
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
