task: anomaly
samples:
- name: events
  files:
  - ../events.csv
  label_from: kind
  weight: w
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
  isolation_forest:
    method: isolation_forest
    transform:
    - fill
    select: null
    tune: null
    decorrelate: null
    calibrate: false
    negative_weights: absolute
    max_samples: 256
    n_estimators: 3
  mahalanobis:
    method: mahalanobis
    transform:
    - fill
    select: null
    tune: null
    decorrelate: null
    calibrate: false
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
