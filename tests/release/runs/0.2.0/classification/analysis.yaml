task: classification
samples:
- name: events
  files:
  - ../events.csv
  label_from: kind
  weight: w
- name: data
  files:
  - ../data.csv
  data: true
features:
- pt / mass
- eta
- met
- channel
parameters: []
exclude: []
categorical:
- channel
missing:
- -999.0
event_id: event
spectators:
- mass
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
  fisher:
    method: fisher
    transform:
    - standardise
    select: null
    tune: null
    decorrelate: null
    calibrate: true
    shrinkage: 0.0
  flat:
    method: bdt
    transform: []
    select: null
    tune: null
    decorrelate: mass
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
  blend:
    method: blend
    of:
    - bdt
    - fisher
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
