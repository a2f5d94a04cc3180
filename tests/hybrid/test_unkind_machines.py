"""Caches that are full or damaged, disks without locks, and input that is very large."""

import ctypes
import errno

import h5py
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from hybrid import InputError, load_dataset
from hybrid.engines.kernels import jit
from hybrid.reading.tables import text
from hybrid.tasks.metrics import log_odds
from tests.cohorts import folder, noise_bags
from tests.slides import write_slides


def double(words):
    words[0] *= 2


def doubled(value):
    word = ctypes.c_int64(value)
    jit.cached_entry(double, "double").ctypes(ctypes.byref(word))
    return word.value


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_kernel_folder", lambda: tmp_path)
    return tmp_path


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("content", [b"", b"no pickle"])
def test_a_damaged_kernel_is_compiled_again_and_then_cached_again(cache, ending, content):
    assert doubled(2) == 4
    (path,) = cache.rglob(f"*.{ending}")
    path.write_bytes(content)
    assert (doubled(3), doubled(4)) == (6, 8) and path.read_bytes() != content


def test_a_full_cache_only_costs_time(cache, monkeypatch):
    def no_room(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(numba.core.caching.IndexDataCacheFile, "save", no_room)
    assert doubled(5) == 10


def test_slides_are_read_without_a_lock(tmp_path, monkeypatch):
    arrays, _ = write_slides(tmp_path / "slides")
    opened = h5py.File

    def without_locks(*arguments, locking=True):
        if locking:
            raise OSError(errno.ENOLCK, "No locks available")
        return opened(*arguments, locking=False)

    monkeypatch.setattr(h5py, "File", without_locks)
    assert_allclose(load_dataset(tmp_path / "slides").bags[3], arrays[3])


def test_too_much_text_is_refused_before_any_is_read(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("bag,label,f\n" + "a,1,2\n" * 100)
    monkeypatch.setattr(text, "MAX_TEXT_BYTES", 500)
    monkeypatch.setattr(text, "islice", None)
    with pytest.raises(InputError, match="which is the limit"):
        load_dataset(tmp_path / "a.csv")


def test_a_wide_table_of_labels_gives_the_narrow_one_s_data(tmp_path):
    random, labels = np.random.default_rng(0), np.arange(100) % 2
    genes = {f"gene{number}": random.poisson(40, 100) for number in range(1500)}
    narrow, wide = (
        load_dataset(
            tmp_path / name, **folder(tmp_path / name, noise_bags(100), label=labels, **more)
        )
        for name, more in {"narrow": {}, "wide": genes}.items()
    )
    assert wide.fingerprint == narrow.fingerprint and not wide.notices


def test_the_log_odds_of_many_classes_are_each_against_all_others():
    logits = 300 * np.random.default_rng(0).normal(size=(4, 200))
    plain = [[row[c] - logsumexp(np.delete(row, c)) for c in range(200)] for row in logits]
    assert_allclose(log_odds(logits), plain)
