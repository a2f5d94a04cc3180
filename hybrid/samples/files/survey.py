"""What one pass over a file yields, so that checksums, scaling and checks need no other."""

import hashlib
import io
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hybrid.samples.digests import instance_digests, span_digests
from hybrid.samples.files.matrices import PARSING
from hybrid.samples.moments import Moments, moments_of, pooled
from hybrid.storage import atomic
from hybrid.storage.cache import cache_dir
from hybrid.types import Array

_VERSION = 2  # of the cache's entries


class Survey(NamedTuple):
    digests: Array  # [2]: the file's `span_digests`
    known: Array  # [column], as are the rest
    mean: Array
    spread: Array
    low: Array  # NaN where no value is known
    high: Array

    @property
    def moments(self) -> Moments:
        return Moments(self.known, self.mean, self.spread)


def survey_of(blocks: Iterable[Array], width: int) -> Survey:
    """`blocks` are the file's rows in float32, a few at a time."""
    digests, moments = [], []
    low, high = np.full((2, width), np.nan, np.float32)
    for block in blocks:
        digests.append(instance_digests(block))
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
        moments.append(moments_of(block))
    known, mean, spread = pooled(moments, width)
    of_rows = np.concatenate(digests)
    (of_file,) = span_digests(of_rows, np.array([len(of_rows)]))
    return Survey(
        of_file,
        known.astype(np.uint32),
        mean.astype(np.float32),
        spread.astype(np.float32),
        low,
        high,
    )


def _entry(identity: str) -> Path:
    name = hashlib.sha256(f"{_VERSION} {identity}".encode(errors="surrogateescape")).hexdigest()
    return cache_dir() / "surveys" / f"{name[:32]}.npz"


def remembered(identity: str) -> Survey | None:
    """A damaged entry counts as none. The archive's own checksums show any change."""
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        content = io.BytesIO(_entry(identity).read_bytes())
        with PARSING:
            arrays = dict(np.load(content))
        return Survey(*(arrays[name] for name in Survey._fields))
    return None


def remember(identity: str, survey: Survey) -> None:
    path, content = _entry(identity), io.BytesIO()
    np.savez(content, **survey._asdict())
    with suppress(OSError):  # without a cache, the files are only read again
        path.parent.mkdir(parents=True, exist_ok=True)
        atomic.replace(path, content.getvalue())
