"""What each setting is compared with."""

from collections.abc import Iterable

from hybrid.samples.inputs import COVARIATES
from hybrid.training.stored import canonical
from sweeps.report.results import Results


def twins(results: Results, settings: Iterable[str]) -> dict[str, str]:
    """The twin without the generative term of each setting, where that is among `settings` too."""
    twin_of = {text: canonical(results.settings[text].twin or {}) for text in settings}
    return {
        text: twin
        for text, twin in twin_of.items()
        if twin in twin_of and _has_a_term(results, text)
    }


def _has_a_term(results: Results, text: str) -> bool:
    """The covariates alone get a linear model, whatever the method."""
    return bool(results.settings[text].info.weight) and results.values[text]["use"] != COVARIATES


def missing_twins(results: Results) -> dict[str, list[str]]:
    """The settings with a generative term but no twin, by data set."""
    missing = {}
    for dataset in results.cells["dataset"].unique():
        settings = results.settings_on(dataset)
        paired = twins(results, settings)
        alone = [t for t in settings if _has_a_term(results, t) and t not in paired]
        if alone and dataset not in results.external:
            missing[dataset] = alone
    return missing


def references(results: Results, settings: list[str]) -> dict[str, str]:
    """For each setting, the plainest discriminative model or, with none, the first setting.

    `[report] baseline` names another. Label budgets are never mixed.
    """
    asked = results.options.baseline
    wanted = (asked or {"method": "discriminative"}).items()
    reference_of: dict[str, str] = {}
    for fraction in dict.fromkeys(map(results.labelled_fraction, settings)):
        peers = [text for text in settings if results.labelled_fraction(text) == fraction]
        fitting = [text for text in peers if wanted <= results.values[text].items()]
        if fitting or not asked:
            plainest = min(
                fitting, key=lambda t: len(results.settings[t].changed), default=peers[0]
            )
            reference_of |= {text: plainest for text in peers if text != plainest}
    return reference_of


def baselines(results: Results, settings: list[str]) -> dict[str, str]:
    """Each setting's twin, so that only the generative term differs, or else its reference."""
    baseline_of = references(results, settings)
    if not results.options.baseline:
        baseline_of |= twins(results, settings)
    return {text: baseline_of[text] for text in settings if text in baseline_of}
