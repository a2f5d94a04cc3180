"""Independent random streams, each named by its purpose."""

import hashlib

import numpy as np


def derive_seed(*parts: int | str) -> int:
    return int.from_bytes(hashlib.sha256("/".join(map(str, parts)).encode()).digest()[:4], "big")


def stream(*parts: int | str) -> np.random.RandomState:
    # Unlike Generator's, RandomState's output is frozen across NumPy releases.
    return np.random.RandomState(derive_seed(*parts))
