"""The bags that tests share."""

import numpy as np
import pandas as pd

from hybrid.learners.registry import built_in, resolve
from hybrid.samples.arrays import bags_of
from hybrid.tasks import Classification
from hybrid.training.job import Job

METHODS = built_in()


def awkward_bags():
    """Empty, single, tied and long bags; sizes near a vector's width; a dead feature; 3 classes."""
    random = np.random.default_rng(0)
    arrays = [random.normal(size=(n, 7)) for n in (0, 1, 3, 9, 17, 300, 2, 8, 16, 5, 0, 4, 7, 33)]
    arrays[3][[1, 5, 8]] = arrays[3][0]
    arrays[6][1] = arrays[6][0]
    for array in arrays:
        array[:, 2] = 0
    return bags_of(arrays), np.array([0, 1, 2, 0, 1, 2, 0, -1, 1, -1, 2, 1, 0, 2])


def witness_bags(count=60, classes=2, seed=0, features=4):
    """A bag of class c > 0 holds one instance, its first, that stands out in feature c."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    arrays = [random.normal(size=(random.integers(2, 7), features)).round(3) for _ in labels]
    for array, label in zip(arrays, labels, strict=True):
        array[0, label] += 6 * (label > 0)
    return arrays, labels


def long_frame(count=30, classes=("neg", "pos"), seed=0):
    arrays, labels = witness_bags(count, len(classes), seed)
    frames = [
        pd.DataFrame(array, columns=["f1", "f2", "f3", "f4"]).assign(
            bag=f"{n:03}", label=classes[label]
        )
        for n, (array, label) in enumerate(zip(arrays, labels, strict=True))
    ]
    return pd.concat(frames, ignore_index=True)[["bag", "label", "f1", "f2", "f3", "f4"]].round(3)


def job_of(bags, labels, rows=None, seed=0, **settings):
    rows = np.arange(len(bags)) if rows is None else rows
    settings = {"method": "hdgm"} | settings
    return Job(resolve(settings), bags, labels, rows, Classification(labels.max() + 1), seed)


def quick_settings(method):
    """Cheap settings for any registered method."""
    cheap = {"steps": 150, "learning_rate": 0.02, "trees": 30}
    if method == "transmil":
        cheap |= {"steps": 60, "learning_rate": 0.005, "xi": 16, "landmarks": 4}
    candidates = [{"method": "discriminative", "xi": xi, **cheap} for xi in (2, 8)]
    keys = {**cheap, "candidates": candidates}
    read = [*METHODS[method].defaults(), *["candidates"] * (method == "nested")]
    return {"method": method, **{k: v for k, v in keys.items() if k in read}}


OTHER_TASKS = ("regression", "survival", "multilabel")


def target_bags(task, count=80, seed=0):
    """Each bag's first instance carries its signal. Returns the bags, and the target's columns."""
    random = np.random.default_rng(seed)
    hidden = random.random((count, 3))
    hidden = hidden < [0.5, 0.3, 0.4] if task == "multilabel" else hidden * [1, 0, 0]
    arrays = [random.normal(size=(random.integers(2, 7), 4)).round(3) for _ in hidden]
    for array, own in zip(arrays, hidden, strict=True):
        array[0, :3] += (2.2 if task == "multilabel" else 8) * own
    if task == "multilabel":
        targets = pd.DataFrame(hidden, columns=["cat", "dog", "owl"], dtype=float)
        return arrays, targets.mask(random.random(targets.shape) < 0.1)
    if task == "regression":
        return arrays, pd.DataFrame({"pki": (500 + 40 * hidden[:, 0] + random.normal(size=count))})
    time = np.ceil(100 * random.exponential(size=count) ** 0.3 * np.exp(-3 * hidden[:, 0]))
    seen = np.minimum(time, random.integers(1, 90, count))
    return arrays, pd.DataFrame({"time": seen, "event": (seen == time).astype(int)})


def target_frame(task, count=80, seed=0):
    """The same as one long table, with the options that read it."""
    arrays, targets = target_bags(task, count, seed)
    sizes = list(map(len, arrays))
    frame = pd.DataFrame(np.concatenate(arrays), columns=["f1", "f2", "f3", "f4"])
    about = targets.assign(bag=[f"b{n}" for n in range(count)]).loc[targets.index.repeat(sizes)]
    return about.reset_index(drop=True).join(frame), READING[task]


READING = {
    "regression": {"task": "regression", "label_column": "pki"},
    "survival": {"task": "survival", "time_column": "time", "event_column": "event"},
    "multilabel": {"task": "multilabel", "label_column": ["cat", "dog", "owl"]},
}
