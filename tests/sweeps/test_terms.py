"""A user's term: its loss, its twins and controls, and its verdict."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils._pytree import tree_map_only

import sweeps
from hybrid import BagClassifier, InputError
from hybrid.engines.torch.run import TorchRun
from hybrid.learners.plugins.catalogue import ENTRIES
from hybrid.networks.layers import load_weights
from sweeps.plan.grid import expand, twins_and_controls
from tests.catalogue import witness_bags
from tests.cohorts import noise_bags, table
from tests.networks import member_of
from tests.plugins import module
from tests.stores import fill, rows_of, small_study

BAGS, LABELS = witness_bags()
pytestmark = pytest.mark.usefixtures("plugins")


def term(value):
    return f"""
@hybrid.register_term("mine")
def mine(output, targets, strength: float = 1.0):
    return strength * ({value})
"""


@pytest.mark.parametrize("method", ["discriminative", "semi_supervised", "clam", "transmil"])
def test_a_term_adds_its_value_on_the_labelled_bags(method, plugins):
    plugins(term("(output.logits[:, 1] * targets).sum() + len(output.pooled)"))
    keys = {"method": method, "dropout": 0.0, "batch_bags": 0, "nu": 1.0}
    plain, added = (TorchRun([member_of(keys | more)]) for more in ({}, {"term": "mine"}))
    batch = tree_map_only(torch.Tensor, lambda stacked: stacked[0], plain.batches[0])
    load_weights(plain.classifier, plain.weights(0))
    is_known, logits = batch.labelled > 0, plain.classifier(batch.bags, {}).logits
    expected = (logits[:, 1] * batch.labels)[is_known].sum() + is_known.sum()
    assert is_known.all() == (method != "semi_supervised")
    assert added.loss().item() - plain.loss().item() == pytest.approx(expected.item())


@pytest.mark.parametrize("attention", ["None", "mask.float()"])
def test_a_term_of_nothing_leaves_dropout_and_normalisation_as_the_twin_s(attention, plugins):
    logits = "self.norm(self.layer(self.drop(mean(x, mask))))"
    parts = "self.drop, self.norm = nn.Dropout(0.5), nn.BatchNorm1d(outputs)"
    plugins(
        term("output.logits.sum()").replace('"mine"', '"nothing"')
        + module("network", f"hybrid.Output({logits}, {attention})", parts)
    )
    twin, added = (
        BagClassifier("discriminative", network="mine", steps=5, **keys)
        .fit(BAGS, LABELS)
        .predict_proba(BAGS)
        for keys in ({}, {"term": "nothing", "strength": 0.0})
    )
    assert_array_equal(added, twin)


def test_a_selection_among_terms_has_a_twin(plugins):
    plugins(term("output.logits.sum()"))
    grid = {"term": "mine", "strength": [0.1, 1.0], "xi": [3, 5], "select": {"halving": 2}}
    (selection,), _ = expand(grid)
    (twin,) = twins_and_controls(selection)
    assert [(c["xi"], c.term) for c in twin.candidates] == [(3, None), (5, None)]


def test_a_saved_model_needs_no_term(plugins, tmp_path):
    plugins(term("-(output.attention * output.attention.log()).sum(1).mean()"))
    models = [BagClassifier("abmil", epochs=20, term="mine", strength=s) for s in (0.0, 5.0)]
    even, sharp = (
        np.mean([*map(max, m.fit(BAGS, LABELS).attention_weights(BAGS))]) for m in models
    )
    assert sharp > even + 0.1
    models[1].save(tmp_path / "model")
    ENTRIES.clear()
    loaded = BagClassifier.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(BAGS), models[1].predict_proba(BAGS))


@pytest.mark.parametrize(
    ("value", "method", "message"),
    [
        ("output.logits", "abmil", r"returned \[\d+, 2\]. It must return one number"),
        ("output.attention.mean()", "discriminative", "gives no attention"),
        ("output.logits.detach().square().sum()", "abmil", "gives no gradient"),
        ("(output.logits * 0).sqrt().sum()", "abmil", "NaN or infinity"),
        ("0", "bag_trees", "a term is added to a network"),
    ],
)
def test_a_faulty_term_is_refused(value, method, message, plugins, tmp_path):
    plugins(term(value))
    with pytest.raises(InputError, match=message):
        fill(small_study(1) | {"grid": [{"method": method, "term": "mine"}]}, tmp_path)


def verdicts(tmp_path, **keys):
    labels = np.arange(120) % 2
    bags = noise_bags(120, width=3) + 0.5 * labels[:, None, None]
    table(bags, label=labels).to_csv(tmp_path / "a.csv", index=False)
    study = {
        "datasets": [tmp_path / "a.csv"],
        "splits": {"kind": "kfold", "folds": 5, "repeats": 2},
        "grid": [{"term": "mine", "steps": 20, "learning_rate": 0.03, **keys}],
    }
    page = sweeps.write_report(fill(study, tmp_path / "out"), figures=False)
    tables = (pd.read_csv(page.with_name(f"{name}.csv")) for name in ("term-auc", "term-controls"))
    return page.read_text(), *tables


def test_a_term_that_does_nothing_is_no_gain(plugins, tmp_path):
    plugins(term("0 * output.logits.sum()"))
    _, terms, controls = verdicts(tmp_path)
    assert (
        abs(terms["difference"].item()) < 1e-3
        and terms["verdict"].item() != "better"
        and len(controls) == 3
    )
    rows = rows_of(tmp_path / "out").query("weight_decay == 0 and validation_fraction == 0")
    of_term, of_twin = (part.sort_values("seed") for _, part in rows.groupby(rows["term"].isna()))
    assert_allclose(of_term["test_ce"], of_twin["test_ce"], atol=1e-3)


def test_a_term_that_teaches_what_the_loss_cannot_is_a_gain(plugins, tmp_path):
    """The network's logits pass on no gradient, so only a term on `pooled` can train it."""
    plugins(
        term("nn.functional.cross_entropy(output.pooled, targets)")
        + """
@hybrid.register_network("cut")
class Cut(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.layer, self.bias = nn.Linear(features, outputs), nn.Parameter(torch.zeros(outputs))

    def forward(self, x, mask):
        pooled = self.layer((x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
        return hybrid.Output(pooled.detach() + self.bias, pooled=pooled)
"""
    )
    page, terms, controls = verdicts(tmp_path, network="cut")
    assert {*terms["verdict"], *controls["verdict"]} == {"better"}
    assert "it is more than regularisation" in page
