"""JSON and JSON Lines."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hybrid import InputError, load_dataset
from hybrid.reading.objects import CATEGORY, NUMBER, Values, tree_of, with_places
from hybrid.samples import Bags, Categories, Record
from tests.patients import write_json


def molecules(count=40):
    random = np.random.default_rng(0)

    def atom(place):
        bonds = [{"order": int(n)} for n in random.integers(1, 4, random.integers(0, 3))]
        return {"element": str(random.choice(list("CNO"))), "at": place, "bonds": bonds}

    return [
        {
            "id": f"mol_{number}",
            "label": number % 2,
            "mass": float(np.float32(random.normal())),
            "atoms": [atom(place) for place in range(random.integers(0, 6))],
        }
        for number in range(count)
    ]


def written(node, row):
    """A row of a tree as plain data, with None for what is missing."""
    if isinstance(node, Record):
        return {key: written(field, row) for key, field in node.fields.items()}
    if isinstance(node, Bags):
        return [written(node.child, item) for item in range(*node.offsets[row : row + 2])]
    if isinstance(node, Categories):
        return node.levels[node.codes[row]] if node.codes[row] >= 0 else None
    value = node.dense()[row, 0]
    return None if np.isnan(value) else float(value)


def completed(value, structure):
    if isinstance(structure, dict):
        return {key: completed((value or {}).get(key), part) for key, part in structure.items()}
    if isinstance(structure, list):
        return [completed(item, structure[0]) for item in value or ()]
    return value


def values_of(structure):
    if isinstance(structure, dict):
        return st.fixed_dictionaries({}, optional={k: values_of(s) for k, s in structure.items()})
    if isinstance(structure, list):
        return st.none() | st.lists(values_of(structure[0]), max_size=3)
    if structure == CATEGORY:
        return st.none() | st.sampled_from(["x", "y", "é", "=1+1"])
    return st.none() | st.integers(-999, 999).map(lambda number: number / 4)


def records(parts):
    return st.dictionaries(st.sampled_from(["a", "b", "a.b", "ü"]), parts, min_size=1, max_size=3)


STRUCTURES = records(
    st.recursive(
        st.sampled_from([NUMBER, CATEGORY]),
        lambda parts: records(parts) | st.lists(parts, min_size=1, max_size=1),
        max_leaves=6,
    )
)


@given(st.data(), STRUCTURES)
def test_a_tree_holds_what_the_objects_held_in_any_order_of_rows(data, structure):
    objects = data.draw(st.lists(values_of(structure), min_size=1, max_size=5))
    tree = tree_of(Values.of(with_places(objects, "line", range(len(objects)))), structure)
    rows = data.draw(st.permutations(range(len(objects))))
    taken = tree.take(np.array(rows))
    assert [written(taken, n) for n in range(len(rows))] == [
        completed(objects[row], structure) for row in rows
    ]


@given(st.data(), STRUCTURES)
def test_any_objects_are_read_alike_whatever_the_order_of_their_keys(
    tmp_path_factory, data, structure
):
    objects = data.draw(st.lists(values_of(structure), min_size=4, max_size=4))
    objects = [sample | {"label": n % 2, "size": n / 3} for n, sample in enumerate(objects)]
    folder = tmp_path_factory.mktemp("json")
    (folder / "b.jsonl").write_text("\n".join(json.dumps(o, sort_keys=True) for o in objects))
    first, second = map(load_dataset, (write_json(folder / "a.json", objects), folder / "b.jsonl"))
    assert first.fingerprint == second.fingerprint
    assert_array_equal(first.labels, [0, 1, 0, 1])


def test_the_structure_is_inferred_without_ids_running_numbers_and_the_label_s_copies(tmp_path):
    samples = molecules()
    for number, sample in enumerate(samples):
        sample |= {"meta": {"verdict": ["clean", "toxic"][sample["label"]], "serial": 100 + number}}
    data = load_dataset(write_json(tmp_path / "m.json", samples))
    assert data.bag_ids[:2] == ("mol_0", "mol_1")
    assert data.recipe.left_out.keys() == {"atoms.at", "meta.serial", "meta.verdict"}
    structure = {"atoms": [{"bonds": [{"order": NUMBER}], "element": CATEGORY}], "mass": NUMBER}
    assert data.recipe.for_a_model()["structure"] == structure
    assert [written(data.samples, n) for n in range(40)] == [
        completed(s, structure) for s in samples
    ]


LAYOUTS = {
    "lines.jsonl": lambda s: "\r\n\r\n".join(map(json.dumps, s)).encode("utf-8-sig"),
    "lines.json": lambda s: "\n".join(json.dumps(o, indent=1) for o in s).encode("utf-16"),
    "packed.json.gz": lambda s: gzip.compress(json.dumps(s).encode()),
    "wrapped.json": lambda s: json.dumps({"version": 2, "data": s}).encode(),
    "by_id.json": lambda s: json.dumps({o.pop("id"): o for o in s}).encode(),
    "lists.json": lambda s: json.dumps({"y": [o.pop("label") for o in s], "x": s}).encode(),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_data(name, tmp_path):
    (tmp_path / name).write_bytes(LAYOUTS[name](molecules()))
    clean, data = map(load_dataset, (write_json(tmp_path / "m.json", molecules()), tmp_path / name))
    assert (data.fingerprint, data.bag_ids) == (clean.fingerprint, clean.bag_ids)


def test_strings_are_categories_numbers_or_n_grams_and_equal_lists_are_vectors(tmp_path):
    random = np.random.default_rng(0)
    samples = [
        {
            "label": n % 2,
            "grade": str(n % 3),
            "dose": f"{random.normal():.2f}" if n else "NA",
            "url": "".join(random.choice(list("abcdef/"), 12)),
            "place": random.normal(size=3).tolist(),
            "times": random.normal(size=n % 4).tolist(),
        }
        for n in range(40)
    ]
    data = load_dataset(write_json(tmp_path / "m.json", samples))
    kinds = {"dose": "number", "grade": "category", "place": 3, "times": ["number"], "url": "text"}
    assert data.recipe.structure == kinds
    assert np.allclose(np.linalg.norm(data.samples.fields["url"].dense(), axis=1), 1)


def test_objects_that_share_a_named_bag_are_its_instances(tmp_path):
    rows = [{"host": f"h{n // 3}", "label": n // 3 % 2, "size": np.sin(n)} for n in range(30)]
    data = load_dataset(write_json(tmp_path / "m.jsonl", rows), bag_column="host")
    assert data.bags.sizes.tolist() == [3] * 10 and data.labels.tolist() == [0, 1] * 5


def nested(depth):
    return '{"label": 1, "a": ' + '{"a": ' * depth + "1" + "}" * (depth + 1) + "\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '{"a": [{"b": 1}]}\n\n{"a": [{"b": [1]}]}',
            r"line 1 has a number, '1', at 'a.b', but line 3",
        ),
        ('{"a": 1.5}\n{"a": 2.5}\n{"a": "high"}', "line 3 has text, 'high', at 'a', but a number"),
        ('{"a": 1}\n{"a": 1e999}', "line 2 .* infinite"),
        ('{"a": 1}\n{"a": 1, "a": 2}', "line 2 on, an object has the key 'a' twice"),
        ('{"a": 1}\n{"a": 1', "line 2, column 8 is not valid JSON"),
        ('{"a": 1}\n[1]', "line 2 is not an object"),
        ("[]", "no object"),
        (2 * nested(20), "over 16 levels"),
        (2 * nested(100_000), "over 16 levels"),
        (2 * json.dumps({"w": dict.fromkeys(map(str, range(1001)), 1)}), "'w' has 1,001 keys"),
    ],
    ids=range(10),
)
def test_bad_json_is_refused_with_its_place(text, message, tmp_path):
    (tmp_path / "bad.jsonl").write_text(text)
    with pytest.raises(InputError, match=f"bad.jsonl: .*{message}"):
        load_dataset(tmp_path / "bad.jsonl")


def test_the_summary_names_the_lists(tmp_path):
    data = load_dataset(write_json(tmp_path / "molecules.json", molecules()))
    assert data.summary()["columns"]["lists"] == ["atoms", "atoms.bonds"]
