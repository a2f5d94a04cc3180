import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from hybrid import BagClassifier, InputError, load_dataset
from hybrid.learners import registry
from hybrid.tasks.metrics import cross_entropy
from tests.catalogue import long_frame, witness_bags

BAGS, LABELS = witness_bags()


def test_its_arguments_and_defaults_are_the_grid_s():
    arguments = BagClassifier().get_params() | {"class_weight": "none"}
    defaults = {key: field.default for key, field in registry.fields().items()}
    defaults |= {"method": "auto2", "candidates": (), "term": None, "allow_shift": False}
    assert arguments == defaults | {"random_state": 0, "init": 0, "device": "cpu"}


def test_it_works_with_scikit_learn_s_tools():
    model = clone(BagClassifier(steps=300, learning_rate=0.01))
    search = GridSearchCV(model, {"steps": np.array([1, 300])}, scoring="roc_auc", cv=3).fit(
        BAGS, LABELS
    )
    assert search.best_params_ == {"steps": 300} and search.best_score_ > 0.95
    pipeline = make_pipeline(FunctionTransformer(lambda bags: [bag[:, 2:] for bag in bags]), model)
    assert cross_val_score(pipeline, BAGS, LABELS, cv=3).mean() < 0.7  # the witness is cut away
    with pytest.raises(NotFittedError):
        model.predict(BAGS)


def test_its_three_outputs_agree_and_labels_keep_their_type():
    words = np.array(["no", "yes"], dtype=object)[LABELS]
    words[:4] = None
    model = BagClassifier("semi_supervised").fit(BAGS, words)
    odds = model.decision_function(BAGS)
    assert_allclose(model.predict_proba(BAGS), np.c_[expit(-odds), expit(odds)])
    assert model.predict(BAGS).tolist() == ["yes" if value > 0 else "no" for value in odds]


@pytest.mark.parametrize(("weights", "share"), [(None, 0.25), ("balanced", 0.5), ({1: 9}, 0.75)])
@pytest.mark.parametrize("method", ["discriminative", "auto2"])
def test_class_weights_move_the_probability_of_identical_bags(method, weights, share):
    bags, labels = [np.ones((2, 3))] * 200, (np.arange(200) % 4 == 0).astype(int)
    model = BagClassifier(method, class_weight=weights).fit(bags, labels)
    assert model.predict_proba(bags[:1])[0, 1] == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("method", ["discriminative", "auto2", "nested"])
def test_weights_of_bags_and_balanced_classes_reach_every_method(method):
    bags, labels = [np.ones((2, 3))] * 200, (np.arange(200) % 4 == 0).astype(int)
    model = BagClassifier(method, candidates=[{"method": "discriminative"}])
    weighted = clone(model).fit(bags, labels, sample_weight=1 + 8 * labels)
    balanced = model.set_params(class_weight="balanced").fit(bags, labels)
    shares = [one.predict_proba(bags[:1])[0, 1] for one in (weighted, balanced)]
    assert shares == pytest.approx([0.75, 0.5], abs=0.02)


def test_a_weight_of_zero_leaves_the_bag_out_and_y_may_be_a_column():
    model = BagClassifier(steps=20)
    weighted = clone(model).fit(BAGS, pd.DataFrame(LABELS), sample_weight=np.arange(60) < 40)
    assert_allclose(
        weighted.predict_proba(BAGS), model.fit(BAGS[:40], LABELS[:40]).predict_proba(BAGS)
    )


def test_a_data_set_s_y_keeps_unlabelled_bags_out_of_the_classes():
    frame = long_frame()
    data = load_dataset(frame.assign(label=frame["label"].where(frame["bag"] > "003")))
    assert BagClassifier(steps=1).fit(data.bags, data.y).classes_.tolist() == [0, 1]
    with pytest.warns(UserWarning, match="−1 in y is a class"):
        BagClassifier(steps=1).fit(data.bags, data.labels)


def test_early_stopping_keeps_the_weights_from_before_overfitting():
    noise = np.random.default_rng(0).permutation(LABELS)
    stopped = BagClassifier(validation_fraction=0.3, patience=50, learning_rate=0.01).fit(
        BAGS, noise
    )
    steps = int(stopped.model_.diagnostics["steps_trained"])
    assert steps < 200
    shorter = clone(stopped).set_params(steps=steps).fit(BAGS, noise)
    assert_allclose(stopped.decision_function(BAGS), shorter.decision_function(BAGS))
    fresh, labels = witness_bags(seed=5)[0], np.random.default_rng(1).permutation(LABELS)
    full = BagClassifier(learning_rate=0.01).fit(BAGS, noise)
    assert (
        cross_entropy(stopped.predict_log_proba(fresh), labels)
        < cross_entropy(full.predict_log_proba(fresh), labels) / 2
    )


def test_an_ensemble_averages_different_networks():
    model = BagClassifier(ensemble=3, steps=50).fit(BAGS, LABELS)
    parts = np.array(
        [np.diff(part.logits(model.matched(BAGS)))[:, 0] for part in model.model_.parts]
    )
    assert_allclose(model.decision_function(BAGS), parts.mean(axis=0))
    assert parts.std(axis=0).mean() > 0.05


def test_a_vae_generates_each_class_and_knows_an_odd_bag():
    random, labels = np.random.default_rng(0), np.arange(80) % 2
    bags = [
        random.normal(100 * label, 5, (random.integers(2, 5) * (1 + 4 * label), 3))
        for label in labels
    ]
    model = BagClassifier("hybrid_vae", learning_rate=0.01, steps=400).fit(bags, labels)
    for label, size in ((0, 3), (1, 15)):
        assert_allclose(model.sample_instances(label, 500, 0).mean(axis=0), 100 * label, atol=4)
        assert np.mean([len(bag) for bag in model.sample_bags(label, 300, 0)]) == pytest.approx(
            size, rel=0.12
        )
    odd = model.anomaly_scores([np.tile([100.0, -100, 50], (4, 1))])
    assert odd[0] > model.anomaly_scores(bags).max()
    with pytest.raises(InputError, match="no VAE"):
        BagClassifier(steps=1).fit(bags, labels).sample_bags(0, 1)


def test_data_frames_are_matched_by_column_name():
    frames = [pd.DataFrame(bag, columns=list("abcd")) for bag in BAGS]
    model = BagClassifier(steps=20).fit(frames, LABELS)
    assert_allclose(
        model.predict_proba([f[list("dcba")] for f in frames]), model.predict_proba(BAGS)
    )
    assert model.feature_names_in_.tolist() == list("abcd")
    assert not hasattr(clone(model).fit(BAGS, LABELS), "feature_names_in_")
    with pytest.raises(InputError, match="'a', 'z'"):
        model.predict([frames[0].rename(columns={"a": "z"})])


@pytest.mark.parametrize(
    ("arguments", "labels", "message"),
    [
        ({"alpha": 1.5}, LABELS, "alpha must be a number from 0 to 1, not 1.5"),
        ({"method": "hdmg"}, LABELS, "Did you mean 'hdgm'"),
        ({}, LABELS[:5], "60 bags"),
        ({}, LABELS * 0, "only one class"),
        ({"class_weight": {7: 1}}, LABELS, "class_weight"),
        ({"device": "tpu"}, LABELS, "must be cpu, cuda or mps"),
        ({"learning_rate": 1e30, "activation": "relu"}, LABELS, "diverged"),
    ],
)
def test_bad_input_is_named(arguments, labels, message):
    with pytest.raises(InputError, match=message):
        BagClassifier(**arguments).fit(BAGS, labels)


def test_files_that_are_no_model_of_this_release_are_refused(tmp_path):
    path = tmp_path / "model"
    BagClassifier(steps=1).fit(BAGS, LABELS).save(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        BagClassifier.load(path)
    safetensors.numpy.save_file({}, path, {"hybrid-mil": json.dumps({"format": 99})})
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        BagClassifier.load(path)


def test_it_needs_no_ray():
    code = "import sys; sys.modules['ray'] = None; from hybrid import BagClassifier as B; "
    code += "print(B().fit([[[0.]], [[1.]]], ['a', 'b']).predict([[[1.]]])[0])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "b\n"


def test_a_method_that_is_a_network_refuses_another_network():
    with pytest.raises(InputError, match="network has no effect on clam"):
        BagClassifier("clam", network="dsmil").fit([np.ones((2, 3))] * 4, [0, 1] * 2)
