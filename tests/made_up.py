"""Stores with made-up rows, so that a report's truth is known."""

import numpy as np
import pyarrow as pa

from hybrid.seeds import stream
from sweeps.plan.columns import schema_of
from sweeps.plan.study import load_study
from sweeps.plan.trials import resolve
from sweeps.report.loading import load_results
from sweeps.store.folder import Store


def made_up(out, grids, odds_of, datasets=("digits",), repeats=6, **more):
    """`odds_of(dataset, settings, split seed, labels)` gives every bag's log-odds.

    It may also give None for a missing trial, or a dictionary of the row's own values.
    """
    study = {"datasets": list(datasets), "splits": {"repeats": repeats}, "grid": grids, **more}
    (manifest, _, cohorts), rows = resolve(load_study(study), {}, None), []
    for trial in manifest.trials:
        cell = manifest.cells[trial.cell]
        data = cohorts[cell.dataset].data
        odds = odds_of(cell.dataset, cell.settings, trial.place.split_seed, data.labels)
        if odds is None:
            continue
        odds, overrides = (
            (np.zeros(len(data.labels)), odds) if isinstance(odds, dict) else (odds, {})
        )
        test = cohorts[cell.dataset].split(trial.place).test
        logits = np.c_[0 * odds, odds][test].astype(np.float32)
        scores = data.task.evaluate(logits.astype(float), data.labels[test])
        if overrides.get("status") == "diverged":
            scores = {}
        rows.append(
            {
                "trial_id": trial.id,
                **trial.place._asdict(),
                "split_scheme": manifest.splits.scheme(),
                "dataset": cell.dataset,
                "data_checksum": data.fingerprint,
                "settings": cell.settings.text,
                **{"status": "ok", "n_test": len(test), "threshold": 0.0, "seconds": 1.0},
                **{f"{part}_{k}": v for part in ("train", "test") for k, v in scores.items()},
                "test_bags": test,
                "test_bag_ids": [data.bag_ids[bag] for bag in test],
                "test_labels": data.labels[test],
                "test_logits": logits.tolist(),
                **overrides,
            }
        )
    with (store := Store(out)).claim():
        store.write_manifest(manifest)
        store.publish(pa.Table.from_pylist(rows, schema_of([])))
    return load_results(out)


def separated(out, grids, shift, datasets=("digits",), per_bag=0.0, per_trial=0.0, **more):
    """All settings share each bag's noise, and move the classes `shift(dataset, settings)` apart.

    Each may add noise of its own, which stays with the bag or is new in every trial.
    """

    def odds_of(dataset, settings, seed, labels):
        noise = stream(dataset).randn(len(labels))
        noise += per_bag * stream(settings.text).randn(len(labels))
        noise += per_trial * stream(settings.text, seed).randn(len(labels))
        return noise + shift(dataset, settings) * (labels - 0.5)

    return made_up(out, grids, odds_of, datasets, **more)
