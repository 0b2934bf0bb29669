# Every classifier for tables, on the MAGIC gamma telescope sample of the UCI repository.
# Put magic04.data beside this file, then: mvakit train magic_all_methods.yaml -o magic-run
# mlp and bnn need the extra `nets`, and xgboost the extra `xgboost`.
samples:
  - files: magic04.data
    columns: [fLength, fWidth, fSize, fConc, fConc1, fAsym, fM3Long, fM3Trans, fAlpha, fDist, class]
    label_from: class
signal: g
event_id: Entry$
methods:
  cuts: {}
  likelihood: {}
  histogram: {select: {method: wrapper, estimator: histogram, n_features: 4}}
  knn: {n_neighbors: 30}
  fisher: {}
  logistic: {}
  perceptron: {}
  svm: {}
  tree: {}
  hoeffding: {}
  forest: {}
  adaboost: {}
  bdt: {}
  xgboost: {}
  mlp: {}
  bnn: {}
  blend: {of: [bdt, mlp, svm]}
