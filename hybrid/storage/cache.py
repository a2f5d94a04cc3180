"""Where downloads and compiled kernels are kept."""

import os
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    return Path(os.environ.get("HYBRID_MIL_CACHE") or platformdirs.user_cache_dir("hybrid-mil"))
