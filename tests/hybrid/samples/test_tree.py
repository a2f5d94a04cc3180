"""A sample as a tree: its views, its schema, and a model that takes one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from hybrid import BagClassifier, InputError
from hybrid.samples import Bags, Categories, Dense, Record, views
from hybrid.samples.schema import schema_of

NAN = np.nan


def numbers(rows, *names):
    return Dense(np.array(rows, np.float32).reshape(len(rows), -1), names=names or None)


def patients(stages=("II", "I", None)):
    patches = {"x": numbers([[1, 2], [3, 4], [5, 6]], "a", "b"), "at": numbers([7, 8, 9])}
    return Record(
        {
            "age": numbers([50, 60, 70]),
            "stage": Categories.of(stages),
            "slide": Bags(Record(patches, {"at": "coordinates"}), np.array([2, 0, 1])),
        }
    )


def test_each_instance_gets_its_ancestors_fields_and_no_field_with_another_role():
    bags = views.instances(patients())
    names = "age", "stage=I", "stage=II", "slide.x.a", "slide.x.b", "slide=present"
    assert bags.numbers.names == names and bags.sizes.tolist() == [2, 1, 1]
    assert_array_equal(bags[0], [[50, 0, 1, 1, 2, 1], [50, 0, 1, 3, 4, 1]])
    assert_array_equal([*bags[1], *bags[2]], [[60, 1, 0, NAN, NAN, 0], [70, 0, 0, 5, 6, 1]])


def test_nested_summaries_go_from_the_inside_out():
    tree = Bags(Bags(numbers([1, 2, 6]), np.array([1, 2])), np.array([2]))
    inner = np.array([[np.log(2), 1, 1, 1], [np.log(3), 4, 6, 2]])
    expected = [np.log(3), *inner.mean(axis=0), *inner.max(axis=0)]
    assert_allclose(views.nested_summaries(tree).instances, [expected], rtol=1e-6)


def test_bags_of_bags_and_bags_side_by_side_are_flattened():
    atoms = Bags(numbers([1, 2, 3]), np.array([1, 2, 0]))
    tree = Record({"p": Bags(atoms, np.array([2, 1])), "q": Bags(numbers([8, 9]), np.ones(2, int))})
    first, second = views.instances(tree)
    assert_array_equal(first, [[1, 1, NAN, 0], [2, 1, NAN, 0], [3, 1, NAN, 0], [NAN, 0, 8, 1]])
    assert_array_equal(second, [[NAN, 0, 9, 1]])


def test_taking_rows_of_a_tree_takes_those_of_its_view():
    rows = np.array([2, 0, 0, 1])
    taken, flat = views.instances(patients().take(rows)), views.instances(patients())
    for bag, row in zip(taken, rows, strict=True):
        assert_array_equal(bag, flat[row])


def test_summaries_are_each_feature_s_extremes_and_mean_with_gaps_filled():
    bags = Bags(numbers([[1, NAN], [3, 4], [5, 6]]), np.array([2, 0, 1]))
    rows = views.summaries(bags, np.array([0, 10], np.float32), np.array([0, 1])).dense()
    assert_allclose(rows, [[1, 4, 3, 10, 2, 7, np.log(3)], [0] * 7, [0] * 7], rtol=1e-6)


def test_a_schema_has_the_training_rows_levels_and_matches_by_name():
    schema = schema_of(patients(["II", "I", "IV"]), np.array([0, 1]))
    new = patients(["IV", "I", "II"])
    swapped = Bags(Record({"x": numbers([[2, 1], [4, 3], [6, 5]], "b", "a")}), np.array([2, 0, 1]))
    shuffled = Record({"slide": swapped, "stage": new.fields["stage"], "age": new.fields["age"]})
    for tree in (new, shuffled):
        instances = views.instances(schema.matched(tree)).instances[[0, 1, 3], :5]
        assert instances.tolist() == [[50, 0, 0, 1, 2], [50, 0, 0, 3, 4], [70, 0, 1, 5, 6]]


@pytest.mark.parametrize(
    ("field", "node", "message"),
    [
        ("age", None, "the fields 'age' are missing"),
        ("stage", numbers([1, 2, 3]), "stage: the model was trained on words here"),
        ("age", numbers([[1, 2]] * 3), "age: the bags have 2 features"),
        (
            "slide",
            Bags(Record({"x": numbers([[1, 2]] * 3, "a", "c")}), np.ones(3, int)),
            "slide: x: the features 'b' are missing",
        ),
    ],
)
def test_what_new_data_lacks_is_named(field, node, message):
    fields = {name: n for name, n in {**patients().fields, field: node}.items() if n is not None}
    with pytest.raises(InputError, match=message):
        schema_of(patients()).matched(Record(fields))


@pytest.mark.parametrize(
    "settings", [{"method": "bag_trees", "trees": 30}, {"steps": 300}], ids=str
)
def test_a_saved_model_learns_from_a_field_above_the_bags(settings, tmp_path):
    def cohort(seed, sites):
        random = np.random.default_rng(seed)
        labels, sizes = np.arange(60) % 2, random.integers(1, 5, 60)
        noise = Bags(numbers(random.normal(size=(sizes.sum(), 3))), sizes)
        fields = {
            "stage": Categories.of(np.array(["I", "IV"])[labels]),
            "site": Categories.of(random.choice(sites, 60)),
            "name": Categories.of(f"patient {n}" for n in range(60)),
            "slide": noise,
        }
        return Record(fields, {"name": "id"}), labels

    BagClassifier(**settings).fit(*cohort(0, ["a", "b"])).save(tmp_path / "model")
    new, labels = cohort(1, ["0", "a", "b"])
    scores = BagClassifier.load(tmp_path / "model").decision_function(new)
    assert roc_auc_score(labels, scores) == 1
    assert b"patient 7" not in (tmp_path / "model").read_bytes()
