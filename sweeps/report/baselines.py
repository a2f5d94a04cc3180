"""What each setting is compared with."""

from collections.abc import Iterable

from hybrid.training.stored import canonical
from sweeps.report.results import Results


def twins(results: Results, settings: Iterable[str]) -> dict[str, str]:
    """Those of one data set's settings whose twin without the generative term is among them."""
    present = dict.fromkeys(settings)
    found = {text: canonical(results.settings[text].twin or {}) for text in present}
    return {text: twin for text, twin in found.items() if twin in present}


def references(results: Results, settings: list[str]) -> dict[str, str]:
    """For each setting, the plainest discriminative model or, with none, the first setting.

    `[report] baseline` names another. Label budgets are never mixed.
    """
    values, asked = results.values, results.options.baseline
    wanted = (asked or {"method": "discriminative"}).items()
    found: dict[str, str] = {}
    for fraction in dict.fromkeys(values[text]["labelled_fraction"] for text in settings):
        peers = [text for text in settings if values[text]["labelled_fraction"] == fraction]
        fitting = [text for text in peers if wanted <= values[text].items()]
        if fitting or not asked:
            plainest = min(
                fitting, key=lambda t: len(results.settings[t].changed), default=peers[0]
            )
            found |= {text: plainest for text in peers if text != plainest}
    return found


def baselines(results: Results, settings: list[str]) -> dict[str, str]:
    """A setting's twin, so that only the generative term differs, or else the reference."""
    own = {} if results.options.baseline else twins(results, settings)
    either = references(results, settings) | own
    return {text: either[text] for text in settings if text in either}
