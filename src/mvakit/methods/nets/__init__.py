"""Neural networks. The estimators import without PyTorch; the modules that train them need it."""

import os

# Read when PyTorch loads. By default its threads spin for milliseconds after each operation, which
# makes training ten times slower or worse where other jobs want the same cores.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
