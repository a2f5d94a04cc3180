"""AnnData."""

import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import sweeps
from hybrid import InputError, load_dataset

GENES = ["CD4", "CD8A", "MKI67", "ACTB"]


@pd.option_context("future.infer_string", False)  # which anndata 0.12 can't write
def write(path, seed=0, genes=GENES):
    """The samples' cells are interleaved. Return the counts."""
    random, samples = np.random.default_rng(seed), np.arange(300) % 30
    counts = random.poisson(0.5 + samples[:, None] % 2 * [2, 0, 0, 0]) * random.random((300, 4))
    obs = {
        "sample": pd.Categorical([f"{seed}-{n}" for n in samples]),
        "status": pd.Categorical(np.array(["well", "ill"])[samples % 2]),
        "age": random.normal(60, 9, 30)[samples],
        "cell_type": pd.Categorical(random.choice(["B", "T"], 300)),
    }
    matrix = counts[:, list(map(GENES.index, genes))].astype(np.float32)
    cells = anndata.AnnData(
        sparse.csr_matrix(matrix),
        pd.DataFrame(obs, [f"c{n}" for n in range(300)]),
        pd.DataFrame(index=genes),
        layers={"logged": np.log1p(matrix)},
        obsm={"X_pca": counts[:, :2] - 1},
    )
    cells.write_h5ad(path)
    return counts


def test_cells_are_instances_that_stay_sparse_and_obs_is_no_feature_unless_named(tmp_path):
    counts, options = write(path := tmp_path / "a.h5ad"), {"label_column": "status"}
    data = load_dataset(path, **options)
    assert data.feature_names == tuple(GENES)
    assert data.summary()["nonzeros"] == np.count_nonzero(counts)
    assert_allclose(data.bags[7], counts[7::30], rtol=1e-6)
    for key, values in (("logged", np.log1p(counts)), ("X_pca", counts[:, :2] - 1)):
        bags = load_dataset(path, **options, features_key=key).bags
        assert_allclose(bags[7], values[7::30], atol=1e-6)
    more = {"feature_columns": ["cell_type"], "ignore_columns": ["ACTB"], "covariates": ["age"]}
    data = load_dataset(path, **options, **more)
    assert data.feature_names == (*GENES[:3], "cell_type=B", "cell_type=T")
    assert list(data.inputs) == ["bags", "covariates"] and data.summary()["nonzeros"]


def test_a_model_keeps_its_layer_and_matches_genes_by_name(tmp_path):
    for name, seed, genes in (
        ("a", 0, GENES),
        ("b", 1, GENES),
        ("c", 1, GENES[::-1]),
        ("d", 1, GENES[1:]),
    ):
        write(tmp_path / f"{name}.h5ad", seed, genes)
    model, options = tmp_path / "model", {"label_column": "status", "features_key": "logged"}
    fitted = sweeps.fit(tmp_path / "a.h5ad", model, {"method": "bag_linear"}, **options)
    expected = fitted.predict_proba(load_dataset(tmp_path / "b.h5ad", **options).bags)[:, 1]
    for name in "bc":
        assert_allclose(sweeps.predict(model, tmp_path / f"{name}.h5ad")["p_well"], expected)
    with pytest.raises(InputError, match="'CD4' are missing"):
        sweeps.predict(model, tmp_path / "d.h5ad")
    sweeps.explain(model, tmp_path / "b.h5ad", tmp_path / "out", pictures=False)
    assert pd.read_parquet(tmp_path / "out/instances.parquet")["obs_names"][1] == "c30"


def test_what_can_not_be_read_is_named(tmp_path, monkeypatch):
    write(path := tmp_path / "a.h5ad")
    with pytest.raises(InputError, match="no matrix 'counts', only 'X_pca', 'logged', 'X'"):
        load_dataset(path, features_key="counts")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="not a readable AnnData file"):
        load_dataset(path)
    monkeypatch.setitem(sys.modules, "anndata.io", None)
    with pytest.raises(InputError, match="pip install anndata"):
        load_dataset(path)
