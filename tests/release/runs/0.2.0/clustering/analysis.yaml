task: clustering
samples:
- name: events
  files:
  - ../events.csv
  weight: w
features:
- pt
- met
parameters: []
exclude: []
categorical: []
missing: []
spectators: []
negative_weights: ignore
skip_damaged: false
folds: 2
seed: 0
methods:
  kmeans:
    method: kmeans
    transform:
    - standardise
    select: null
    tune: null
    decorrelate: null
    calibrate: false
    max_iter: 300
    n_clusters: 2
    n_init: 5
    tol: 1.0e-06
  mixture:
    method: mixture
    transform:
    - standardise
    select: null
    tune: null
    decorrelate: null
    calibrate: false
    max_iter: 200
    n_components: 2
    n_init: 3
    tol: 0.0001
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
