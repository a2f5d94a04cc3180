"""A model file that is not as it was saved is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from hybrid import BagClassifier, InputError
from hybrid.estimators import BagEstimator
from hybrid.samples.arrays import bags_of
from sweeps.cli import main
from tests.catalogue import long_frame, witness_bags

FIXTURES = Path(__file__).parents[2] / "fixtures"
MODELS = sorted(FIXTURES.rglob("*.model"))
KEY = "hybrid-mil"


def assert_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        BagEstimator.load(path)


def test_every_flipped_bit_of_a_new_file_is_noticed(tmp_path):
    BagClassifier(xi=2, steps=2).fit(*witness_bags(6)).save(path := tmp_path / "model")
    content = path.read_bytes()
    for place in range(len(content)):
        flipped = bytearray(content)
        flipped[place] ^= 1 << place % 8
        assert_refused(flipped, path)


@pytest.mark.parametrize("fixture", MODELS, ids=lambda path: str(path.relative_to(FIXTURES)))
def test_a_file_of_any_version_with_the_second_half_of_its_arrays_zeroed(fixture, tmp_path):
    content = fixture.read_bytes()
    half = (len(content) - 8 - int.from_bytes(content[:8], "little")) // 2
    assert_refused(content[:-half] + bytes(half), tmp_path / "model")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_missing_metadata_and_weights_that_are_not_numbers(version, tmp_path):
    fixture, path = FIXTURES / f"models-{version}/hybrid_vae.model", tmp_path / "model"
    with safe_open(fixture, "numpy") as file:
        arrays, text = load_file(fixture), file.metadata()[KEY]
    changes = [(arrays, None), ({k: v * np.nan for k, v in arrays.items()}, {KEY: text})]
    for key in ("parameters", "model", "classes", "features"):
        header = json.loads(text)
        del header["content"]["dict"][key]
        changes.append((arrays, {KEY: json.dumps(header)}))
    for own, metadata in changes:
        save_file(own, path, metadata)
        assert_refused(path.read_bytes(), path)


def test_predict_writes_nothing_from_a_damaged_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    content = (FIXTURES / "models-1/auto.model").read_bytes()
    Path("model").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    long_frame().to_csv("bags.csv", index=False)
    assert main(["predict", "model", "bags.csv", "--out", "p.csv"]) == 2
    assert "Copy it again" in capsys.readouterr().err and not Path("p.csv").exists()


def test_an_old_model_of_features_in_tiny_units_is_not_taken_for_damaged():
    bags, labels = witness_bags(16)
    bags = bags_of([1e-20 * bag for bag in bags])
    (machine,) = BagClassifier("mind").fit(bags, labels).model_.parts
    parts = machine.references, machine.references.scaler, machine.machines["mind"]
    assert all(part.is_sound() for part in parts)
