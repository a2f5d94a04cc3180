"""Copies share a group, in every kind of storage, and bags that are only similar don't."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid import load_dataset
from tests.cohorts import as_grouped, folder, grouped, noise_bags, table

CHANGES = {
    "none": lambda bags, random: bags,
    "float16": lambda bags, random: bags.astype(np.float16).astype(float),
    "two decimals": lambda bags, random: bags.round(2),
    "noise": lambda bags, random: bags + 0.01 * random.normal(size=bags.shape),
    "order": lambda bags, random: bags[:, ::-1].round(3),
}


@given(change=st.sampled_from(list(CHANGES)), times=st.integers(1, 4), seed=st.integers(0, 10**6))
def test_no_row_order_or_unit_changes_which_bags_are_copies(change, times, seed):
    random, bags = np.random.default_rng(seed), noise_bags(50, width=8, seed=seed)
    copies = [CHANGES[change](bags[:20], random) for _ in range(times)]
    originals = np.r_[np.arange(50), np.tile(np.arange(20), times)]
    frame = table(np.vstack([bags, *copies]) * 10 ** random.uniform(-9, 9, 8), label=originals % 2)
    assert grouped(load_dataset(frame.sample(frac=1, random_state=seed))) == as_grouped(originals)


def test_they_are_found_on_disk(tmp_path, on_disk):
    bags, originals = noise_bags(30, size=40), np.arange(60) % 30
    options = folder(tmp_path / "bags", [*bags, *bags.astype(np.float16)], label=originals % 2)
    data = load_dataset(tmp_path / "bags", **options)
    assert data.bags.numbers.facts()["on_disk"] and grouped(data) == as_grouped(originals)


def test_they_are_found_in_sparse_bags():
    bags, originals = noise_bags(30, width=60), np.arange(60) % 30
    bags *= bags > 1.6
    data = load_dataset(table([*bags, *bags.round(3)], label=originals % 2))
    assert data.bags.numbers.facts()["nonzeros"] and grouped(data) == as_grouped(originals)


@pytest.mark.parametrize(("size", "width"), [(1, 1), (1, 3), (2, 2), (30, 1)])
def test_many_bags_in_few_dimensions_are_close_but_no_copies(size, width):
    data = load_dataset(table(noise_bags(1000, size, width), label=np.arange(1000) % 2))
    assert data.groups is None


def test_bags_of_few_codes_are_equal_by_chance():
    bags = np.random.default_rng(0).integers(0, 2, (200, 2, 3))
    assert load_dataset(table(bags, label=np.arange(200) % 2)).groups is None


def test_of_the_classic_sets_only_two_proteins_are_near_copies(data_dir):
    for name in ("musk1", "musk2", "fox", "tiger", "elephant", "browncreeper", "newsgroups3"):
        assert not load_dataset(name, data_dir).notices
    assert {len(ids) for ids in grouped(load_dataset("protein", data_dir)) if "7" in ids} == {2}
