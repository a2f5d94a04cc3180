"""A folder that is read on demand gives what the same folder gives in memory."""

import io
import os
import pickle
import shutil

import h5py
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import sweeps
from hybrid import InputError, load_dataset
from hybrid.samples.files import copies, matrices
from hybrid.samples.scaling import Scaler
from tests.slides import save, write_slides

pytestmark = pytest.mark.usefixtures("in_pieces")


@pytest.mark.parametrize("suffix", [".npy", ".pt", ".h5"])
@pytest.mark.parametrize("options", [{}, {"bag_column": "case_id"}, {"ignore_columns": ["2"]}])
def test_it_holds_the_same_bags(tmp_path, suffix, options):
    arrays, _ = write_slides(tmp_path / "f", suffix=suffix)
    arrays[1][3, 0] = arrays[2][:, 4] = np.nan
    for number, values in {1: arrays[1], 2: arrays[2][None], 5: arrays[5][:0]}.items():
        save(tmp_path / f"f/s{number:02}{suffix}", values)
    lazy, held = (load_dataset(tmp_path / "f", **options, in_memory=m) for m in (False, True))
    assert lazy.summary()["on_disk"] and not held.summary()["on_disk"]
    assert lazy.fingerprint == held.fingerprint
    assert (lazy.notices, lazy.bag_ids) == (held.notices, held.bag_ids)
    source, rows = pickle.loads(pickle.dumps(lazy.bags)), np.array([5, 2, 1])
    assert_array_equal(source.instances, held.bags.instances)
    assert_array_equal(source.digests(), held.bags.digests())
    assert_array_equal(source.thinned(rows, 9).instances, held.bags.thinned(rows, 9).instances)
    pieces = [piece.dense() for part in source.parts(rows) for piece in part.numbers.pieces()]
    assert_array_equal(np.concatenate(pieces), held.bags.take(rows).instances)
    values = held.bags.take(rows).instances.astype(float)
    scaler = Scaler.fit("standard", source, rows)
    assert_allclose(scaler.mean, np.nanmean(values, axis=0), atol=1e-6)
    assert_allclose(scaler.spread, np.nanstd(values, axis=0), rtol=1e-6)


def test_the_checksum_follows_the_content_and_not_the_format_or_the_place(tmp_path):
    arrays, _ = write_slides(tmp_path / "a", suffix=".npy")
    write_slides(tmp_path / "b", suffix=".h5")
    before = load_dataset(tmp_path / "a").fingerprint
    assert load_dataset(tmp_path / "b").fingerprint == before
    path = tmp_path / "a/s03.npy"
    stamp = path.stat()
    save(path, arrays[3][::-1].astype(np.float16))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))  # as `cp -p` leaves it
    assert load_dataset(tmp_path / "a").fingerprint != before


def test_each_file_is_read_once_and_inspect_reads_none(tmp_path, monkeypatch):
    arrays, _ = write_slides(tmp_path / "f")
    opened, read = matrices.opened, []
    monkeypatch.setattr(matrices, "opened", lambda *given: read.append(given[1]) or opened(*given))
    summary = sweeps.inspect(tmp_path / "f")
    assert (summary["instances"], summary["checksum"]) == (sum(map(len, arrays)), None)
    assert not read
    first = load_dataset(tmp_path / "f")
    assert sorted(read) == [f"s{n:02}.h5" for n in range(12)]
    read.clear()
    assert load_dataset(tmp_path / "f").fingerprint == first.fingerprint
    Scaler.fit("standard", first.bags, np.arange(5))
    assert not read
    save(tmp_path / "f/s04.h5", arrays[4] + 1)
    load_dataset(tmp_path / "f")
    assert read == ["s04.h5"]
    for entry in (tmp_path / "cache/surveys").iterdir():
        entry.write_bytes(entry.read_bytes()[:-40])
    save(tmp_path / "f/s04.h5", arrays[4])
    assert load_dataset(tmp_path / "f").fingerprint == first.fingerprint


@pytest.mark.parametrize("suffix", [".npy", ".pt", ".h5"])
@pytest.mark.parametrize("damage", ["cut", "empty", "infinite", "narrow", "dangling"])
def test_a_damaged_file_is_named_as_the_folder_is_loaded(tmp_path, suffix, damage):
    arrays, _ = write_slides(tmp_path / "f", suffix=suffix)
    path = tmp_path / f"f/s07{suffix}"
    if damage in ("cut", "empty"):
        path.write_bytes(path.read_bytes()[: -500 * (damage == "cut")])
    elif damage == "dangling":
        path.unlink()
        path.symlink_to("nowhere")
    else:
        arrays[7][-1, 0] = np.inf
        save(path, arrays[7] if damage == "infinite" else arrays[7][:, 1:])
    with pytest.raises(InputError, match=path.name):
        load_dataset(tmp_path / "f")


def test_a_file_that_changes_later_is_refused_and_an_equal_copy_is_not(tmp_path):
    arrays, _ = write_slides(tmp_path / "f", suffix=".npy")
    bags = load_dataset(tmp_path / "f").bags
    save(tmp_path / "f/s01.npy", arrays[1])
    assert_array_equal(bags[1], arrays[1])
    for other in (arrays[1] + 1, arrays[1][1:]):
        save(tmp_path / "f/s01.npy", other)
        with pytest.raises(InputError, match=r"s01\.npy has changed"):
            bags[1]
    shutil.rmtree(tmp_path / "f")
    with pytest.raises(InputError, match=r"can't read .*No such file"):
        bags.numbers.check_access()


def test_leaks_and_copies_are_found_without_holding_the_bags(tmp_path):
    arrays, _ = write_slides(tmp_path / "f", suffix=".npy")
    for number, values in enumerate([*arrays[:-1], arrays[1]]):
        values[:, 2] = number % 2
        save(tmp_path / f"f/s{number:02}.npy", values)
    with pytest.raises(InputError, match="'3' equals the label"):
        load_dataset(tmp_path / "f")
    groups = load_dataset(tmp_path / "f", ignore_columns=["3"]).groups
    assert groups[-1] == groups[1] != groups[0]


def test_other_ways_of_saving_give_the_same_rows(tmp_path):
    values = np.random.default_rng(0).integers(-9, 9, (600, 512)).astype(np.float16)
    tensor = torch.from_numpy(values)
    np.save(tmp_path / "a.npy", np.asfortranarray(values))
    np.save(tmp_path / "b.npy", values.astype(">f2"))
    torch.save(tensor, tmp_path / "c.pt", _use_new_zipfile_serialization=False)
    torch.save({"feats": tensor.bfloat16(), "coords": tensor[:, :2]}, tmp_path / "d.pt")
    torch.save(tensor.float().requires_grad_(), tmp_path / "e.pt")
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("features", data=values[None], chunks=True, compression="gzip")
    bags, picked = load_dataset(tmp_path).bags, np.array([0, 7, 599])
    for number in range(6):
        assert_array_equal(bags[number], values)
        assert_array_equal(bags.take(np.array([number]), [picked]).instances, values[picked])


def test_downloads_stay_within_their_limit_and_spare_what_is_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("HYBRID_MIL_CACHE_GB", "350e-9")

    def fetch(name):
        with copies.held(name, name) as path:
            if not path.exists():
                copies.save(io.BytesIO(name.encode() * 100), 100, path)

    def cached():
        return sorted(p.read_text()[0] for p in (tmp_path / "cache/bags").iterdir() if p.is_file())

    for name in "abcad":
        fetch(name)
        for path in (tmp_path / "cache/bags").iterdir():  # clocks are coarse
            os.utime(path, (0, path.stat().st_mtime - 10))
    assert cached() == ["a", "c", "d"]
    monkeypatch.setenv("HYBRID_MIL_CACHE_GB", "0")
    with copies.held("c", "c"):
        fetch("e")
    assert cached() == ["c", "e"]


def test_only_trials_that_saw_a_sample_are_trained_again_in_memory(tmp_path):
    write_slides(tmp_path / "f")

    def left(in_memory, dry_run=True):
        source = {"path": tmp_path / "f", "in_memory": in_memory}
        grid = [{"method": "bag_trees", "trees": 2}, {"method": "mind"}]
        study = {"datasets": [source], "splits": {"repeats": 1}, "grid": grid}
        return sweeps.run(study, tmp_path / "out", workers=0, dry_run=dry_run).left

    assert [left(False), left(False, dry_run=False), left(True)] == [2, 0, 1]
