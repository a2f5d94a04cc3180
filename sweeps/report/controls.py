"""Settings that a study runs as controls, which no headline averages with the real ones."""

import math
import re

from hybrid.training.stored import TERM_CHECKSUM
from sweeps.report.results import Results

SEMI_SUPERVISED = "semi_supervised"
_REGULARISERS = {
    "weight_decay": "a weight decay of {:g}",
    "validation_fraction": "early stopping",
    "dropout": "a dropout of {:g}",
}
_NEXT_TO_NOTHING = 2e-3  # a term's part in the loss, over that of the labels


def is_control(results: Results, dataset: str, text: str) -> bool:
    """Whether a setting with a generative term lacks what it is there to test. No score counts."""
    dataset = results.external.get(dataset, dataset)
    if re.search(r"\bcontrols?\b", results.given_names.get(text, ""), re.IGNORECASE):
        return True
    has_all_labels = results.labelled_fraction(text) == 1
    if results.settings[text].method == SEMI_SUPERVISED and has_all_labels:
        return not results.datasets[dataset].get("unlabelled") or _is_off(results, dataset, text)
    return _is_off(results, dataset, text)


def _is_off(results: Results, dataset: str, text: str) -> bool:
    settings, data = results.settings[text], results.datasets[dataset]
    if TERM_CHECKSUM in settings.named:
        return bool(settings[str(settings.info.weight)] == 0)
    if settings.info.weight == "alpha":
        return bool(1 - settings["alpha"] < _NEXT_TO_NOTHING)
    if "instances" not in data:
        return False
    # The VAE's terms are sums over the training instances, and the labels' loss is a mean.
    trials = results.finished_on(dataset)
    terms = trials.loc[trials["settings"] == text, ["reconstruction", "kl"]].mean()
    of_an_instance = terms["reconstruction"] + settings.values.get("beta", 1) * terms["kl"]
    if math.isnan(of_an_instance):  # then as for standardised features, before any training
        of_an_instance = data["features"] / 2
    sums = 2 if settings.values.get("weighting") == "script" else 1  # which sums over them twice
    return bool(data["instances"] ** sums * of_an_instance < _NEXT_TO_NOTHING * settings["nu"])


def regularised_twins(results: Results, settings: list[str], twin: str) -> dict[str, str]:
    """Find those of `settings` that only add plain regularisation to `twin`, by what they add."""
    plain, regularised = results.settings[twin].named, {}
    for text in settings:
        named = results.settings[text].named
        changed = [key for key in named if named[key] != plain.get(key)]
        if named.keys() == plain.keys() and changed and set(changed) <= _REGULARISERS.keys():
            regularised[" and ".join(_REGULARISERS[key].format(named[key]) for key in changed)] = (
                text
            )
    return regularised
