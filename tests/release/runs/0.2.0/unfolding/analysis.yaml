task: unfolding
samples:
- name: events
  files:
  - ../events.csv
  weight: w
- name: data
  files:
  - ../data.csv
  data: true
target: energy
edges:
- 20.0
- 50.0
- 100.0
- 190.0
features:
- pt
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
  tikhonov:
    method: tikhonov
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
    regressor: linear
    strength: null
  ibu:
    method: ibu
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
    regressor: linear
    iterations: null
cut:
  merit: asimov
  background_uncertainty: 0.0
  min_background: 10.0
working_points: []
blind: false
studies:
  learning_curve: false
  shuffled_labels: false
  what_to_simulate: false
