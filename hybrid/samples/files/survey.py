"""What one pass over a file yields, so that checksums, scaling and checks need no other."""

import hashlib
import io
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hybrid.samples.digests import instance_digests
from hybrid.storage import atomic
from hybrid.storage.cache import cache_dir
from hybrid.types import Array

_VERSION = 1  # of the cache's entries


class Moments(NamedTuple):
    """Each is [feature], over the values that are not missing."""

    known: Array
    mean: Array
    spread: Array


class Survey(NamedTuple):
    checksum: Array  # bytes that follow the instances and their order, but not the file's format
    digest: Array  # the sum of the instances' digests, [1]
    known: Array
    mean: Array
    spread: Array
    low: Array  # [feature]; NaN where no value is known
    high: Array


def pooled(parts: Sequence[Moments | Survey], features: int) -> Moments:
    known, mean, squares = np.zeros((3, features))
    for part in parts:
        known += part.known
        mean += part.known * part.mean.astype(np.float64)
    mean /= np.maximum(known, 1)
    for part in parts:
        squares += part.known * (part.spread.astype(np.float64) ** 2 + (part.mean - mean) ** 2)
    return Moments(known, mean, np.sqrt(squares / np.maximum(known, 1)))


def survey_of(blocks: Iterable[Array], features: int) -> Survey:
    """`blocks` are the file's rows in float32, a few at a time."""
    checksum, digest, moments = hashlib.sha256(), np.zeros(1, np.uint64), []
    low, high = np.full((2, features), np.nan, np.float32)
    for block in blocks:
        digests = instance_digests(block)
        checksum.update(digests.astype("<u8").data)
        digest += digests.sum()
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
        moments.append(_moments(block))
    known, mean, spread = pooled(moments, features)
    return Survey(
        np.frombuffer(checksum.digest(), np.uint8),
        digest,
        known.astype(np.uint32),
        mean.astype(np.float32),
        spread.astype(np.float32),
        low,
        high,
    )


def _moments(block: Array) -> Moments:
    values, missing = block.astype(np.float64), np.isnan(block)
    known = np.full(block.shape[1], len(block))
    if any_missing := missing.any():
        known -= missing.sum(axis=0)
        values[missing] = 0
    mean = values.sum(axis=0) / np.maximum(known, 1)
    values -= mean
    if any_missing:
        values[missing] = 0
    return Moments(
        known, mean, np.sqrt(np.einsum("ij,ij->j", values, values) / np.maximum(known, 1))
    )


def _entry(identity: str) -> Path:
    name = hashlib.sha256(f"{_VERSION} {identity}".encode(errors="surrogateescape")).hexdigest()
    return cache_dir() / "surveys" / f"{name[:32]}.npz"


def remembered(identity: str) -> Survey | None:
    """A damaged entry counts as none. The archive's own checksums show any change."""
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        arrays = np.load(io.BytesIO(_entry(identity).read_bytes()))
        return Survey(*(arrays[name] for name in Survey._fields))
    return None


def remember(identity: str, survey: Survey) -> None:
    path, content = _entry(identity), io.BytesIO()
    np.savez(content, **survey._asdict())
    with suppress(OSError):  # without a cache, the files are only read again
        path.parent.mkdir(parents=True, exist_ok=True)
        atomic.replace(path, content.getvalue())
