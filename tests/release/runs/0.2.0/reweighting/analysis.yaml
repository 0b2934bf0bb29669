task: reweighting
samples:
- name: original
  files:
  - ../events.csv
  label: original
  weight: w
- name: target
  files:
  - ../data.csv
  label: target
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
    learning_rate: 0.07
    max_bins: 255
    max_depth: 2
    max_features: null
    max_trees: null
    min_samples_leaf: 20
    monotonic_cst: null
    n_estimators: 4
    n_iter_no_change: 40
    random_strength: 3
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
