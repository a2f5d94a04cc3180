"""predictions.csv: each test bag of each trial, from which every score can be worked out again."""

import numpy as np
import pandas as pd

from hybrid.notices import notify
from sweeps.report.escape import spreadsheet_frame
from sweeps.report.results import SPLIT, Results
from sweeps.report.summary import highest, summarise

MOST_PREDICTIONS = 1_000_000  # a spreadsheet holds little more
_OF_A_TRIAL = ["settings", *SPLIT, "init"]


def predictions_csv(results: Results) -> bytes:
    is_whole, frames = results.finished["n_test"].sum() <= MOST_PREDICTIONS, []
    if not is_whole:
        notify(
            f"There are over {MOST_PREDICTIONS:,} predictions, so predictions.csv has only each "
            "data set's best setting. The store has all of them."
        )
    for part in results.questions.values():
        trials = part.finished
        if not is_whole:
            best = highest(part, summarise(part)).set_index("dataset")["settings"]
            trials = trials[trials["dataset"].map(best) == trials["settings"]]
        frames += [
            _of_data_set(part, str(n), rows) for n, rows in trials.groupby("dataset", sort=False)
        ]
    table = pd.concat(frames) if frames else pd.DataFrame(columns=["dataset", "setting", "bag"])
    return spreadsheet_frame(table).to_csv(index=False, lineterminator="\n").encode()


def _of_data_set(results: Results, dataset: str, trials: pd.DataFrame) -> pd.DataFrame:
    task, names = results.task_of(dataset), results.output_names(dataset)
    trials = trials.sort_values(_OF_A_TRIAL)
    rows = trials[[*_OF_A_TRIAL, "threshold"]].loc[trials.index.repeat(trials["n_test"])]
    rows = rows.reset_index(drop=True)
    columns = {
        "dataset": dataset,
        "setting": rows["settings"].map(results.names),
        **{"repeat": rows["split_seed"], "fold": rows["fold"], "init": rows["init"]},
        "bag": results.per_bag(trials, "test_bag_ids"),
    }
    patients, bags = (
        results.bag_facts(dataset).get("patients"),
        results.per_bag(trials, "test_bags"),
    )
    columns["patient"] = np.array(patients, dtype=object)[bags] if patients else ""
    targets, outputs = results.targets(trials), results.per_bag(trials, "test_logits")
    scores = task.scores_from(outputs)
    if task.targets_are_classes:
        columns["target"] = np.array(names, dtype=object)[targets]
    else:
        titles = [f"target_{name}" for name in names] if task.has_classes else task.target_columns
        titles = ["target"] if len(titles) == 1 and not task.has_classes else titles
        columns |= dict(zip(titles, targets.reshape(len(rows), -1).T, strict=True))
    if not task.has_classes or (task.targets_are_classes and task.outputs == 2):
        columns["score"] = scores[:, -1]
    else:
        columns |= {f"score_{name}": of_name for name, of_name in zip(names, scores.T, strict=True)}
    if task.has_classes:
        chances = np.exp(-np.logaddexp(0, -scores))
        columns |= {f"p_{name}": of_name for name, of_name in zip(names, chances.T, strict=True)}
    if task.cuts_on_training or (task.targets_are_classes and task.outputs == 2):
        columns["threshold"] = rows["threshold"]
    return pd.DataFrame(columns)
