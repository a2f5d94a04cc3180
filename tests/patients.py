"""Made-up patients with bags and covariates, and nested samples."""

import json

import numpy as np
import pandas as pd

from tests.cohorts import noise_bags, table


def patients(count=120, seed=0, bag_shift=0.0, age_shift=1.5):
    """Return the bags and a table with a row for each. The label moves the age, and the bags."""
    random, labels = np.random.default_rng([seed, 7]), np.arange(count) % 2
    about = {
        "bag": [f"{'abcdefghij'[seed]}{number}" for number in range(count)],
        "label": labels,
        "age": (60 + 8 * (random.normal(size=count) + age_shift * labels)).round(1),
        "stage": random.choice(["I", "II", "III"], count),
    }
    return noise_bags(count, seed=seed) + bag_shift * labels[:, None, None], pd.DataFrame(about)


def patient_table(**arguments):
    bags, about = patients(**arguments)
    return table(bags, **about.to_dict("list"))


def write_bags(folder, bags, ids):
    folder.mkdir()
    for name, bag in zip(ids, bags, strict=True):
        np.save(folder / f"{name}.npy", bag)
    return folder


def inner_lists(count, seed=0):
    """Every sample has the same words. In a positive one, "a" and "b" share an inner list."""
    random, samples = np.random.default_rng(seed), []
    for number in range(count):
        groups = [list(random.choice(list("cdefgh"), random.integers(1, 4))) for _ in range(4)]
        first, second = random.permutation(4)[:2]
        groups[first] += ["a", "b" if number % 2 else "c"]
        groups[second] += ["c" if number % 2 else "b"]
        shuffled = [{"words": random.permutation(words).tolist()} for words in groups]
        samples.append({"label": number % 2, "groups": shuffled})
    return samples


def write_json(path, samples):
    is_lines = path.suffix == ".jsonl"
    path.write_text("\n".join(map(json.dumps, samples)) if is_lines else json.dumps(samples))
    return path


def as_dictionaries(**arguments):
    bags, about = patients(**arguments)
    rows = about[["age", "stage"]].to_dict("records")
    return [row | {"bags": bag} for row, bag in zip(rows, bags, strict=True)], about["label"]


def unlabelled(samples):
    return [{"groups": s["groups"]} for s in samples], [s["label"] for s in samples]
