"""What the samples hold. Like them, a value here must never change."""

import math

import numpy as np

STEPS = 40_000  # Enough for chunks and a node above them.
ODD_VALUES = [math.inf, -math.inf, math.nan, 1e300, -0.0, 5e-324]
CONFIG = {"lr": 0.003, "model": {"name": "résumé"}}
TENSOR_STEPS = 20
DIVERGED = np.pad(np.array([[1, 2], [math.nan, 4]], "f4"), (400, 0))  # A kept tensor of two parts.
THRESHOLDS = {"attempt": 100, "by_hand": 200, "side_job": 300}
CLAIM = {"run": "sample/family", "log_id": "log", "importer": {"id": "importer"}}

# From version 2 of the store on: the learning rate and the steps of each launch under one name.
LAUNCHES = [(1, range(4)), (2, range(2, 5)), (3, range(3)), (4, range(2))]

# The pickle has these in place of a server's address and a folder.
SERVER_MARK = b"@SERVER@"
SPOOL_MARK = b"@SPOOL@"


def ramp(steps):
    return np.asarray(steps) % 97 / 8


def weights(step):
    return np.arange(-2, 4, dtype="f4").reshape(2, 3) * (step + 1)
