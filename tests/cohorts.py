"""Made-up cohorts for the checks, as long tables."""

import numpy as np
import pandas as pd


def noise_bags(count, size=5, width=6, seed=0):
    return np.random.default_rng(seed).normal(size=(count, size, width))


def lookalikes(patients, seed=0, width=6):
    """A bag for each entry. Those of one patient are alike, but no copies."""
    looks = np.random.default_rng([seed, 1]).normal(size=(patients.max() + 1, 1, width))
    return looks[patients] + noise_bags(len(patients), width=width, seed=seed) / 2


def table(bags, **columns):
    """Each column has a value for each bag."""
    about = pd.DataFrame({"bag": [f"s{number}" for number in range(len(bags))]} | columns)
    rows = about.loc[about.index.repeat(list(map(len, bags)))].reset_index(drop=True)
    return rows.join(pd.DataFrame(np.concatenate(list(bags))).add_prefix("f"))


def folder(path, bags, **columns):
    """Returns the reading options."""
    about = pd.DataFrame({"slide_id": [f"s{number}" for number in range(len(bags))]} | columns)
    path.mkdir()
    for name, bag in zip(about["slide_id"], bags, strict=True):
        np.save(path / f"{name}.npy", bag)
    about.to_csv(labels := path.with_suffix(".csv"), index=False)
    return {"labels": labels}


def sets_of(ids, groups):
    """The groups as sets of ids, whatever their order or their numbers."""
    groups = range(len(ids)) if groups is None else groups
    return set(pd.Series(list(ids)).groupby(np.asarray(groups)).agg(frozenset))


def grouped(data):
    return sets_of(data.bag_ids, data.groups)


def as_grouped(groups):
    return sets_of([f"s{number}" for number in range(len(groups))], groups)
