"""A plug-in gets coordinates and covariates if it asks, and one bag at a time if it has no mask."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import sweeps
from hybrid import BagClassifier, InputError, load_dataset
from tests.catalogue import witness_bags
from tests.cohorts import folder, noise_bags, table
from tests.plugins import module
from tests.stores import fill, rows_of

BAGS, LABELS = witness_bags()
NEIGHBOURS = """
@hybrid.register_network("mine")
class Neighbours(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.layer = nn.Linear(features, outputs)

    def forward(self, x, mask, coords):
        distances = (coords[:, :, None] - coords[:, None]).norm(dim=-1)
        touches = (distances > 0) & (distances < 300) & mask[:, None] & mask[..., None]
        return self.layer((x * (touches.float() @ x)).sum(1) / mask.sum(1, keepdim=True))
"""
STEPS = {"network": "mine", "steps": 60, "learning_rate": 0.05}


def slides(count, seed):
    """Each has nine marked patches of 64, in any order. In the positive ones they form a square."""
    random, each = np.random.default_rng(seed), []
    for number in range(count):
        cells = random.permutation(np.c_[divmod(np.arange(64), 8)])
        is_marked = (abs(cells - 3) <= 1).all(axis=1) if number % 2 else np.arange(64) < 9
        order = random.permutation(64)
        bag = random.normal(size=(64, 3)) / 3 + 2 * is_marked[:, None]
        each.append({"bags": bag[order], "coords": 256 * cells[order]})
    return each, np.arange(count) % 2


def test_a_network_with_coords_learns_where_patches_lie(plugins, tmp_path):
    plugins(NEIGHBOURS)
    (train, labels), (test, truth) = slides(40, 0), slides(100, 1)
    BagClassifier(**STEPS).fit(train, labels).save(tmp_path / "model")
    placed = BagClassifier.load(tmp_path / "model")
    assert roc_auc_score(truth, placed.decision_function(test)) > 0.95
    blind = BagClassifier("bag_linear").fit(train, labels)
    assert roc_auc_score(truth, blind.decision_function(test)) < 0.65
    with pytest.raises(InputError, match="coords"):
        placed.predict([slide["bags"] for slide in test])


@pytest.mark.parametrize("kind", ["table", "files"])
def test_coords_reach_a_study_and_a_model_from_files(kind, plugins, tmp_path, on_disk):
    plugins(NEIGHBOURS)
    each, labels = slides(40, 0)
    bags, corners = ([slide[name] for slide in each] for name in ("bags", "coords"))

    def written(corners):
        if kind == "table":
            x, y = np.concatenate(corners).T
            table(bags, label=labels).assign(x=x, y=y).to_csv(tmp_path / "a.csv", index=False)
            return {"path": tmp_path / "a.csv", "ignore_columns": ["x", "y"]}
        (tmp_path / "xy").mkdir(exist_ok=True)
        for number, of_slide in enumerate(corners):
            np.save(tmp_path / f"xy/s{number}.npy", of_slide)
        return {"path": tmp_path / "a", "labels": tmp_path / "a.csv", "coords": tmp_path / "xy"}

    folder(tmp_path / "a", bags, label=labels)
    study = {"datasets": [written(corners)], "splits": {"repeats": 1}, "grid": [STEPS]}
    assert rows_of(fill(study, tmp_path / "out"))["test_auc"].item() > 0.95
    options = written(corners)
    data = load_dataset(path := options.pop("path"), **options)
    BagClassifier(**STEPS).fit_dataset(data).save(tmp_path / "model")
    options.pop("labels", None)
    sweeps.predict(tmp_path / "model", path, out=tmp_path / "p.csv", **options)
    chances = pd.read_csv(tmp_path / "p.csv", index_col="bag")["p_1"]
    expected = BagClassifier.load(tmp_path / "model").predict_proba(each)[:, 1]
    assert_allclose(chances[[f"s{n}" for n in range(40)]], expected, atol=1e-4)
    written([of_slide[::-1] for of_slide in corners])
    assert sweeps.run(study, tmp_path / "out", dry_run=True).left == 1


def test_a_network_with_covariates_learns_what_neither_input_tells_alone(plugins, tmp_path):
    plugins("""
        @hybrid.register_network("mine")
        class Mine(nn.Module):
            def __init__(self, features, outputs, covariates):
                super().__init__()
                self.layer = nn.Bilinear(features, covariates, outputs)

            def forward(self, x, covariates):
                return self.layer(x.mean(1), covariates)
        """)
    bags, ages = noise_bags(160, width=2), np.random.default_rng(1).normal(60, 9, 160)
    X = [{"bags": bag, "age": age} for bag, age in zip(bags, ages, strict=True)]
    labels = bags[..., 0].mean(axis=1) * (ages - 60) > 0
    model = BagClassifier(**STEPS | {"steps": 15}).fit(X[:80], labels[:80])
    assert roc_auc_score(labels[80:], model.decision_function(X[80:])) > 0.9
    with pytest.raises(InputError, match="needs covariates, and the data has none"):
        BagClassifier(**STEPS).fit(list(bags), labels)

    rows = table(bags, label=labels, age=ages)
    model = sweeps.fit(rows, tmp_path / "model", STEPS, covariates=["age"])
    sweeps.explain(model, rows[:20], tmp_path / "explained")
    (path,) = (tmp_path / "explained").glob("paths.*")
    scores = (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path)["score"]
    assert len(scores) == 4 and scores.abs().min() > 0


@pytest.mark.parametrize("forward", ["self.layer(x.mean(-2))", "self.layer(x.mean(0))"])
def test_a_module_with_no_mask_trains_as_its_masked_equal(forward, plugins):
    scores = []
    for source in (
        module("network", "self.layer(mean(x, mask))"),
        module("network", forward).replace("(self, x, mask)", "(self, x)"),
    ):
        plugins(source)
        model = BagClassifier(network="mine", steps=5, learning_rate=0.1).fit(BAGS, LABELS)
        scores.append(model.decision_function(BAGS))
    assert_allclose(*scores, atol=1e-4)
