import os
import shutil

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal

from hybrid import InputError, load_dataset
from tests.catalogue import witness_bags

RAW = [
    "clean1.data",
    "musk1_relational.arff",
    "musk1_flat.arff",
    "musk1_headerless.csv",
    "musk1_prtools.mat",
    "musk1_cell.mat",
]


@pytest.mark.parametrize("name", [*RAW, "musk1norm.svm", "musk1_andrews.mat"])
def test_every_format_of_musk1(name, formats_dir, data_dir):
    data, musk = load_dataset(formats_dir / name), load_dataset("musk1", data_dir)
    assert (len(data.bags), data.labels.sum(), data.bags.instances.shape) == (92, 47, (476, 166))
    assert_array_equal([data.labels, data.bags.sizes], [musk.labels, musk.bags.sizes])
    if name in RAW:
        assert_array_equal(data.bags.instances, musk.bags.instances)
    else:
        assert_allclose(
            np.corrcoef(data.bags.instances[:, -1], musk.bags.instances[:, -1])[0, 1], 1, atol=1e-5
        )
    assert any("equal to the label" in notice for notice in data.notices) == (
        name == "musk1_cell.mat"
    )


def test_a_matlab_object_is_refused_with_the_way_out(formats_dir):
    with pytest.raises(InputError, match=r"class object.*save\("):
        load_dataset(formats_dir / "fox_opaque.mat")


def test_a_folder_of_bags_with_its_table(tmp_path):
    arrays = [array.astype(np.float32) for array in witness_bags(3)[0]]
    np.save(tmp_path / "007.npy", arrays[0])
    torch.save(torch.tensor(arrays[1]), tmp_path / "b.1.pt")
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file["features"], file["coords"] = arrays[2], np.ones((9, 2))
    (tmp_path / "slides.csv").write_text(
        "case_id,slide_id,label\np2,c.svs,tumor\np1,007,normal\np1,b.1,tumor\n"
    )
    data = load_dataset(tmp_path)
    assert_array_equal(data.bags.instances, np.concatenate(arrays))
    assert (data.bag_ids, data.labels.tolist(), data.groups.tolist()) == (
        ("007", "b.1", "c"),
        [0, 1, 1],
        [0, 0, 1],
    )


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["bag.npy", "bag.pt"])
def test_nothing_is_unpickled(name, tmp_path):
    payload = MakesAFolder(tmp_path / "ran")
    np.save(tmp_path / name, np.array([[payload]])) if name.endswith("npy") else torch.save(
        payload, tmp_path / name
    )
    with pytest.raises(InputError, match="never loaded"):
        load_dataset(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_relational_arff_with_an_empty_bag_and_a_missing_value(tmp_path):
    (tmp_path / "a.arff").write_text(
        "@relation r\n@attribute id {a,b}\n@attribute bag relational\n@attribute 'f 1' real\n"
        "@attribute f2 real\n@end bag\n@attribute kind {no,yes}\n@data\n% "
        "note\na,'1,2\\n?,4',yes\nb,?,no\n"
    )
    data = load_dataset(tmp_path / "a.arff")
    assert_array_equal(data.bags.instances, [[1, 2], [np.nan, 4]])
    assert (data.bags.sizes.tolist(), data.labels.tolist(), data.feature_names) == (
        [2, 0],
        [1, 0],
        ("f 1", "f2"),
    )


def test_sparse_text_fills_in_zeros(tmp_path):
    (tmp_path / "a.svm").write_text("0:a:1 3:2.5\n1:b:-1 1:1 # note\n")
    assert load_dataset(tmp_path / "a.svm").bags.instances.tolist() == [[0, 0, 2.5], [1, 0, 0]]


def test_huge_sizes_are_refused_before_they_are_allocated(tmp_path):
    (tmp_path / "a.svm").write_text("0:0:1 2000000000:1\n")
    scipy.io.savemat(
        tmp_path / "a.mat", {"features": scipy.sparse.csc_matrix((10**9, 50)), "bag_ids": [1]}
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (10**9, 1000), "f4", chunks=(10, 10))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="the limit is"):
            load_dataset(path)


@pytest.mark.parametrize(
    "name", ["a.mat", "a.xlsx", "a.parquet", "a.arff", "a.svm", "a.npy", "a.h5", "a.pkl"]
)
def test_a_damaged_file_gets_a_message(name, tmp_path):
    shutil.copy(__file__, tmp_path / name)
    with pytest.raises(InputError, match=name):
        load_dataset(tmp_path / name)
