task: classification
samples:
- name: events
  files:
  - ../events.csv
  label_from: kind
  weight: w
features:
- pt / mass
- eta
- met
parameters: []
exclude: []
categorical: []
missing:
- -999.0
spectators: []
negative_weights: subtract
skip_damaged: false
split:
  train: 0.5
  validation: 0.2
  test: 0.3
seed: 0
methods:
  bdt:
    method: bdt
    transform: []
    select:
      method: mrmr
      n_features: 2
      bins: 16
      n_subsamples: 1
      relevance: f
      scheme: quotient
    tune: null
    decorrelate: null
    calibrate: false
    categorical_features: null
    early_stopping: auto
    l2_regularization: 3.0
    learning_rate: auto
    max_bins: 255
    max_depth: 2
    max_features: null
    max_trees: null
    min_samples_leaf: 5
    monotonic_cst: null
    n_estimators: 4
    n_iter_no_change: 40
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
