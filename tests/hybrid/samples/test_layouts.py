"""Feature files as other tools lay them out give the same rows, without needless reading."""

import io
import stat

import h5py
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from hybrid import load_dataset
from hybrid.samples.bags import Bags
from hybrid.samples.files import matrices
from hybrid.samples.scaling import Scaler
from hybrid.samples.views import summaries

VALUES = np.random.default_rng(0).normal(size=(700, 6)).astype(np.float32)
PICKS = np.array([0, 3, 31, 32, 33, 400, 699])


def write(path, values=VALUES, userblock_size=0, **layout):
    """Row by row beside the coordinates, as CLAM appends them, so the chunks lie apart."""
    with h5py.File(path, "w", userblock_size=userblock_size) as file:
        features = file.create_dataset("features", values.shape, values.dtype, **layout)
        coords = file.create_dataset("coords", (700, 2), int, chunks=(8, 2))
        for start in range(700 - 50, -1, -50):
            features[..., start : start + 50, :] = values[..., start : start + 50, :]
            coords[start : start + 50] = 1
            file.flush()


def bags_in(folder):
    (folder / "labels.csv").write_text("slide_id,label\na,0\nb,1")
    np.save(folder / "b.npy", VALUES[:9] + 1)
    return load_dataset(folder).bags


@pytest.mark.parametrize(
    ("layout", "is_mapped"),
    [
        ({}, True),
        ({"chunks": (1, 6)}, True),
        ({"chunks": (32, 6), "maxshape": (None, 6)}, True),
        ({"chunks": (32, 6), "values": VALUES.astype(">f4")}, True),
        ({"chunks": (1, 32, 6), "values": VALUES[None]}, True),
        ({"chunks": (32, 4)}, False),
        ({"chunks": (32, 6), "compression": "gzip", "shuffle": True}, False),
        ({"chunks": (32, 6), "fletcher32": True}, False),
        ({"chunks": (32, 6), "userblock_size": 512}, False),
    ],
    ids=lambda given: (
        str({k: v for k, v in given.items() if k != "values"}) if isinstance(given, dict) else None
    ),
)
def test_every_layout_gives_the_same_rows_without_hdf5_after_the_first_sample(
    layout, is_mapped, tmp_path, on_disk, monkeypatch
):
    write(tmp_path / "a.h5", **layout)
    bags = bags_in(tmp_path)
    assert_array_equal(bags[0], VALUES)
    assert_array_equal(bags.numbers.compact(PICKS), VALUES[PICKS])
    copies = tmp_path / "cache/bags"
    assert copies.exists() != is_mapped
    assert is_mapped or stat.S_IMODE(copies.stat().st_mode) == 0o700
    monkeypatch.setattr(h5py, "File", None)
    assert_array_equal(bags.numbers.compact(PICKS[1:]), VALUES[PICKS[1:]])


def test_a_chunk_that_was_never_written_holds_the_fill_value(tmp_path, on_disk):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (70, 6), "f4", chunks=(32, 6), fillvalue=7)[:32] = 1
    assert_array_equal(bags_in(tmp_path)[0][[0, 40, 69], 0], [1, 7, 7])


def test_a_link_to_another_file_is_followed(tmp_path, on_disk):
    write(tmp_path / "elsewhere")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["features"] = h5py.ExternalLink(tmp_path / "elsewhere", "features")
    with matrices.opened(tmp_path / "a.h5", "a.h5", "", None) as read:
        assert_array_equal(read(PICKS), VALUES[PICKS])


def test_with_no_room_for_a_copy_the_original_is_read(tmp_path, on_disk, monkeypatch):
    monkeypatch.setenv("HYBRID_MIL_CACHE_GB", "0")
    write(tmp_path / "a.h5", chunks=(32, 6), compression="gzip")
    assert_array_equal(bags_in(tmp_path).numbers.compact(PICKS), VALUES[PICKS])
    assert not list((tmp_path / "cache/bags").glob("*.npy"))


@pytest.mark.parametrize("is_zipped", [True, False])
def test_a_header_of_a_pt_file_takes_little_of_it(is_zipped):
    class Counting(io.BytesIO):
        count = 0

        def read(self, size=-1):
            self.count += len(content := super().read(size))
            return content

        def readinto(self, buffer):
            self.count += (size := super().readinto(buffer))
            return size

    torch.save(
        torch.ones(2000, 500), stream := Counting(), _use_new_zipfile_serialization=is_zipped
    )
    stream.seek(0)
    assert matrices.read_header(stream, "a.pt", None) == (2000, 500, "float32")
    assert stream.count < 100_000


def test_summaries_of_files_need_no_read_and_are_those_of_their_values(tmp_path, on_disk):
    values = VALUES.copy()
    values[::3, 0], values[:, 1] = np.nan, np.nan
    write(tmp_path / "a.h5", values)
    bags, fill = bags_in(tmp_path), np.array([9, -4, 0, 0, 0, 0], np.float32)
    expected = summaries(bags.in_memory(), fill).dense()
    (tmp_path / "a.h5").unlink()
    assert_allclose(summaries(bags, fill).dense(), expected, atol=1e-6)


@pytest.mark.parametrize("change", ["none", "gap", "far", "constant"])
def test_a_product_of_many_rows_is_that_of_their_scaled_values(change):
    values = np.random.default_rng(0).normal(2, 1, (2**14, 64)).astype(np.float32)
    values[:, 0] = {"far": values[:, 0] + 1e4, "constant": 1e4}.get(change, values[:, 0])
    values[5, 3] = np.nan if change == "gap" else 0
    bags, weights = Bags.of(values, np.array([2**14])), np.ones((64, 2), np.float32)
    scaler = Scaler.fit("standard", bags, np.arange(1))
    expected = scaler.transform(bags).instances @ weights
    assert_allclose(scaler.for_product(bags.numbers).operand() @ weights, expected, atol=1e-4)
