"""Plug-in estimators: what they are given, and how they are saved."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import sweeps
from hybrid import BagClassifier, InputError, Notice
from hybrid.learners.plugins.estimator_state import EstimatorArchive
from hybrid.samples.arrays import bags_of
from tests.catalogue import witness_bags
from tests.plugins import EXAMPLES

RELEASED = Path(__file__).parents[3] / "fixtures/plugins-0.2.0"
BAGS, LABELS = witness_bags(60, 3)
FRESH, FRESH_LABELS = witness_bags(30, 3, seed=1)
SOURCE = """
import collections
from scipy import sparse
from sklearn import base, decomposition, ensemble, linear_model, neighbors, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

def tops(bags):
    return np.stack([bag.max(0) for bag in bags])

def on_tops(*steps):
    return make_pipeline(FunctionTransformer(tops), *steps)

class Wrapper(base.ClassifierMixin, base.BaseEstimator):
    def __init__(self, extra=None):
        self.extra = extra

    def fit(self, bags, y):
        print("fitting", len(bags))
        self.inner_ = on_tops(linear_model.LogisticRegression()).fit(bags, y)
        self.notes_ = {{1: np.float32(2), "of": np.array(["a"]), "kept": eval(self.extra or "0")}}
        return self

    def predict_proba(self, bags):
        return self.inner_.predict_proba(bags)

SHARED = on_tops(linear_model.LogisticRegression())

class Global(Wrapper):
    def fit(self, bags, y):
        self.inner_ = SHARED.fit(bags, y)
        return self

@hybrid.register_estimator("mine")
def mine(random_state=None):
    return {}
"""


@pytest.mark.parametrize("weights", [None, "balanced"])
def test_the_example_is_logistic_regression_on_standardised_means(weights, plugins):
    plugins(EXAMPLES / "mean_logistic.py")
    labels = np.minimum(LABELS, 1)
    model = BagClassifier("mean_logistic", strength=10, class_weight=weights).fit(BAGS, labels)
    means = StandardScaler().fit_transform([bag.mean(0) for bag in BAGS])
    plain = LogisticRegression(C=0.1, class_weight=weights).fit(means, labels)
    assert_allclose(model.predict_proba(BAGS), plain.predict_proba(means), atol=1e-4)
    awkward = [np.empty((0, 4)), np.full((2, 4), np.nan), [np.concatenate(BAGS).mean(0)]]
    assert np.ptp(model.model_.logits(bags_of(awkward))[:, 1]) < 1e-5


@pytest.mark.parametrize(
    "made",
    [
        "on_tops(ensemble.RandomForestClassifier(10))",
        "on_tops(decomposition.PCA(3), svm.SVC())",
        "on_tops(neighbors.KNeighborsClassifier(algorithm='brute'))",
        "on_tops(FunctionTransformer(lambda x: 2 * x), linear_model.RidgeClassifier())",
        "on_tops(ensemble.GradientBoostingClassifier(n_estimators=5))",
        "Wrapper()",
    ],
)
def test_it_is_seeded_and_saved_with_no_code(made, plugins, tmp_path):
    plugins(SOURCE.format(made))
    model, again = (BagClassifier("mine").fit(BAGS, LABELS) for _ in range(2))
    assert model.score(FRESH, FRESH_LABELS) > 0.8
    if "KNeighbors" in made:  # which keeps its training rows
        with pytest.raises(InputError, match="holds training instances"):
            model.save(tmp_path / "model")
        model.set_params(keep_instances=True)
    model.save(tmp_path / "model")
    plugins(SOURCE.format(made))  # as in another process
    for other in (again, BagClassifier.load(tmp_path / "model")):
        assert_array_equal(other.predict_proba(FRESH), model.predict_proba(FRESH))
    with safetensors.safe_open(tmp_path / "model", "numpy") as file:
        assert "hybrid_mil_plugin" not in json.dumps(file.metadata())
        arrays = [file.get_tensor(name).tobytes() for name in file.offset_keys()]
    (archive,) = (zipfile.ZipFile(io.BytesIO(a)) for a in arrays if a.startswith(b"PK\3\4"))
    assert b"hybrid_mil_plugin" not in archive.read("schema.json")


def test_awkward_attributes_come_back_as_they_were(plugins, tmp_path):
    kept = "{(0, 1): self, False: tops, None: sparse.csr_array(np.eye(2)), 1: 'a', '1': {2.5}}"
    plugins(SOURCE.format(f"Wrapper({kept!r})"))
    BagClassifier("mine").fit(BAGS, LABELS).save(tmp_path / "model")
    estimator = BagClassifier.load(tmp_path / "model").model_.estimator
    kept = estimator.notes_["kept"]
    assert kept.pop((0, 1)) is estimator and kept.pop(False).__name__ == "tops"
    assert kept.pop(None).toarray().tolist() == [[1, 0], [0, 1]] and kept == {1: "a", "1": {2.5}}


@pytest.mark.parametrize("name", ["forest", "margin", "by_hand", "sum"])
def test_a_model_of_release_0_2_0_predicts_as_it_did_also_once_it_is_saved_again(
    name, plugins, tmp_path
):
    pytest.importorskip(
        "sklearn", "1.9", "scikit-learn can't use the estimators of a later release"
    )
    plugins(RELEASED / "methods.py")
    expected = json.loads((RELEASED / "expected.json").read_text())[name]
    with pytest.warns(Notice, match="the version of Python or hybrid-mil"):
        released = BagClassifier.load(RELEASED / f"{name}.model")
    released.save(tmp_path / "again")
    for model in (released, BagClassifier.load(tmp_path / "again")):
        assert_allclose(model.predict_proba(witness_bags(5, seed=1)[0]), expected, atol=1e-5)


def test_a_model_of_release_0_2_0_can_name_no_class_but_those_allowed(
    plugins, tmp_path, monkeypatch
):
    plugins(RELEASED / "methods.py")
    monkeypatch.setattr("hybrid.storage.model_file.require", lambda _: None)  # of the checksum
    stored = (RELEASED / "by_hand.model").read_bytes()
    (tmp_path / "model").write_bytes(stored.replace(b"ByHand", b"Pickle"))
    with pytest.raises(InputError, match="doesn't fit"):
        BagClassifier.load(tmp_path / "model")


def test_models_do_not_share_what_their_factory_reuses(plugins):
    plugins(SOURCE.format("SHARED"))
    first = BagClassifier("mine").fit(BAGS, LABELS)
    BagClassifier("mine").fit(BAGS, 2 - LABELS)
    assert first.score(FRESH, FRESH_LABELS) > 0.8


def test_a_decision_function_is_calibrated(plugins):
    plugins(SOURCE.format("on_tops(svm.LinearSVC(C=1e-6))"))
    model = BagClassifier("mine").fit(BAGS, LABELS)
    assert log_loss(FRESH_LABELS, model.predict_proba(FRESH)) < 0.9 * np.log(3)


def test_one_that_needs_a_pickle_is_refused_before_it_trains(plugins, tmp_path, capsys):
    plugins(SOURCE.format("Wrapper('collections.deque()')"))
    with pytest.raises(
        InputError, match=r"can't be saved safely: estimator\.notes_\.kept is a deque"
    ):
        sweeps.fit("digits", tmp_path / "model", {"method": "mine"})
    assert capsys.readouterr().out == "fitting 40\n" * 2 and not list(tmp_path.glob("*model*"))


@pytest.mark.parametrize(
    ("kept", "message"),
    [
        ("collections.OrderedDict({False: 1, True: 2})", "is a OrderedDict"),
        ("collections.defaultdict(list, {1: [2]})", "is a defaultdict"),
        ("set(map(tuple, bags[0].tolist()))", "holds training instances"),
        ("[row for bag in bags[:3] for row in bag]", "holds training instances"),
        ("__import__('scipy').sparse.csr_matrix(bags[1])", "holds training instances"),
    ],
)
def test_what_would_be_lost_or_given_away_is_not_saved(kept, message, plugins, tmp_path):
    plugins(SOURCE.format(f"Wrapper({kept!r})"))
    with pytest.raises(InputError, match=message):
        BagClassifier("mine").fit(BAGS, LABELS).save(tmp_path / "model")


def stray_tree():
    tree = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    tree.tree_.children_left[0] = 7
    return tree


def stray_matrix():
    matrix = sparse.csr_matrix(np.eye(2))
    matrix.indices[0] = 7
    return matrix


@pytest.mark.parametrize(
    ("estimator", "placeholders", "message"),
    [
        (None, [([], "own Counter", [])], "doesn't fit"),
        (None, [([], "print", None)], "doesn't fit"),
        (FunctionTransformer(print), [], "'builtins.print', which can't be loaded safely"),
        (np.array([stray_tree()]), [], "damaged"),
        (None, [([], "own Wrapper", [("kept_", stray_matrix())])], "damaged"),
    ],
)
def test_a_file_with_foreign_code_or_stray_indices_is_refused(
    estimator, placeholders, message, plugins, tmp_path, monkeypatch
):
    plugins(SOURCE.format("Wrapper()"))
    model = BagClassifier("mine").fit(BAGS, LABELS)
    archive = np.frombuffer(skops.io.dumps((estimator, placeholders)), np.uint8)
    monkeypatch.setattr(EstimatorArchive, "write", lambda *_: archive)
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match=message):
        BagClassifier.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("made", "part"),
    [
        ("neighbors.KNeighborsClassifier(algorithm='kd_tree')", "_tree is a KDTree"),
        ("ensemble.HistGradientBoostingClassifier(max_iter=2)", "is a "),
    ],
)
def test_the_estimators_that_the_manual_excepts_are_refused(made, part, plugins, tmp_path):
    plugins(SOURCE.format(f"on_tops({made})"))
    model = BagClassifier("mine", keep_instances=True).fit(BAGS, LABELS)
    with pytest.raises(InputError, match=f"can't be saved safely: estimator.steps.1.1.*{part}"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize(
    ("made", "weights", "message"),
    [
        ("linear_model.Ridge()", None, "with predict_proba or decision_function"),
        ("linear_model.LogisticRegression()", None, "raised ValueError"),
        ("Global()", None, "once another copy of it is fitted"),
        ("Wrapper()", "balanced", "takes no sample_weight"),
        (
            "on_tops(FunctionTransformer(lambda x: x - x.mean(0)), svm.SVC())",
            None,
            "beside other bags",
        ),
    ],
)
def test_a_faulty_one_is_refused_with_the_reason(made, weights, message, plugins):
    plugins(SOURCE.format(made))
    with pytest.raises(InputError, match=message):
        BagClassifier("mine", class_weight=weights).fit(BAGS, LABELS)


SCALING = """
from sklearn import base

@hybrid.register_estimator("mine")
class Mine(base.BaseEstimator):
    def fit(self, bags, y):
        x = np.concatenate(bags)
        self.mean_, self.std_ = x.mean(0), x.std(0)
        scaled = (x - self.mean_) / self.std_
        self.kept_ = {}
        return self

    def predict_proba(self, bags):
        return np.full((len(bags), 3), 1 / 3)
"""


@pytest.mark.parametrize(
    ("kept", "holds"),
    [
        ("scaled[::7]", True),
        ("[scaled[:5] * 2, scaled[5:] * 2]", True),
        ("scaled[:30].reshape(3, 10, -1).mean(1)", False),
    ],
)
def test_scaled_instances_are_instances_and_their_means_are_not(kept, holds, plugins):
    plugins(SCALING.format(kept))
    assert BagClassifier("mine").fit(BAGS, LABELS).model_.reveals_instances() == holds
