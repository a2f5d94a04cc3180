"""What was compared, where the numbers come from, and how to make them again."""

from collections.abc import Iterator

import pandas as pd

from hybrid.plurals import quantity
from hybrid.training.stored import ABOUT_D
from sweeps.report.analysis import Analysis
from sweeps.report.document import Block, Bullets, Heading, Table, Text
from sweeps.report.naming import shared_settings, spelled_out, title_of
from sweeps.report.results import Results
from sweeps.report.summary import about_uneven_splits
from sweeps.report.wording import confidence, joined, some

_SYMBOLS = {
    "ξ": "ξ is the width of the network's layers.",
    "β": "β weighs the VAE's pull towards a standard normal code.",
}


def setup(analysis: Analysis) -> Iterator[Block]:
    results = analysis.results
    yield Heading("Methods", folded=True)
    yield Text(_paragraph(analysis))
    if results.manifest and results.manifest.description:
        yield Text(results.manifest.description)
    yield Bullets([*_methods(results), *spelled_out(results.settings, results.given_names)])
    yield Text(_how_to_read_names(results))


def _paragraph(analysis: Analysis) -> str:
    """Say what this very study did, in sentences that a paper's methods can start from."""
    results, main = analysis.results, analysis.main
    versions = dict.fromkeys(text.partition(",")[0] for text in results.trials["versions"].dropna())
    titles = dict.fromkeys(map(title_of, results.settings.values()))
    sentences = [
        f"The study ran {quantity(len(results.settings), 'setting')} of {some(list(titles), 8)}"
        + (f" with {joined(versions)}." if versions else ".")
    ]
    for name, data in results.datasets.items():
        if words := data.get("task_in_words"):
            sentences.append(f"The task on {name} is {data['task']}: {words}.")
        if covariates := data.get("columns", {}).get("covariates"):
            sentences.append(f"Its covariates are {some(covariates, 8)}.")
    sentences += [_splits(results), *_tested(analysis)]
    sentences.append(
        "Every model, its scaling and its threshold were fitted without its test bags. The main "
        f"metric is the {main.title}, averaged over the trials.{about_uneven_splits(results)}"
    )
    if analysis.scores:
        sentences.append(
            f"Intervals are {confidence(analysis.level)}. They come from each tested bag's or "
            "group's influence on a score, summed over the splits that tested it."
        )
    if len(analysis.differences(main)):
        sentences.append(
            "Settings are compared in pairs on the splits that both ran, with intervals that hold "
            "together within each family of comparisons."
        )
    if analysis.leaders.query("rivals > 1")["corrected"].notna().any():
        sentences.append(
            "The best setting was picked by its test scores, and its headline score is corrected "
            "for that by a bootstrap (Tsamardinos, Greasidou and Borboudakis 2018)."
        )
    return " ".join(sentences)


def _methods(results: Results) -> list[str]:
    """A line about each method and each plug-in."""
    infos = [info for s in results.settings.values() for info in (s.info, *s.info.candidates)]
    lines = {info.title: info.about for info in infos}
    if any(info.twin for info in infos):  # the others are explained in terms of it
        lines = {"D": ABOUT_D} | lines
    lines |= {name: about for info in infos for name, about in info.plugins.items()}
    return [f"{name}: {about}" for name, about in lines.items()]


def _how_to_read_names(results: Results) -> str:
    shared = shared_settings(results.settings.values())
    sentences = [
        meaning
        for symbol, meaning in _SYMBOLS.items()
        if any(symbol in text for text in (shared, *results.names.values()))
    ]
    if shared:
        sentences.append(f"Wherever they apply, all have {shared}.")
    return " ".join([*sentences, "Settings that are not stated have their defaults."])


def _splits(results: Results) -> str:
    if results.manifest is None:
        return f"The splits are {', '.join(results.trials['split_scheme'].unique())}."
    manifest, sentences = results.manifest, []
    drawn = [
        name
        for name in results.datasets
        if not results.datasets[name].get("splits") and name not in results.external
    ]
    if repeats := sorted({cell.repeats for cell in manifest.cells if cell.dataset in drawn}):
        times = quantity(repeats[-1], "repeat")
        if len(repeats) > 1:
            times = f"{repeats[0]:,} to {times}"
        sentences.append(
            f"The splits of {joined(drawn)} are {times} of {manifest.splits.describe()}."
        )
    for name in results.datasets:
        if name in results.external:
            sentences.append(
                f"{name} is an external test set. Each model that was trained on a split of "
                f"{results.external[name]} scores all of it, and it has no say in any choice."
            )
        elif name not in drawn:
            sentences.append(f"{name} has {manifest.plan(name).describe()}.")
    return " ".join(sentences)


def _tested(analysis: Analysis) -> Iterator[str]:
    """What the intervals count, which is only what some split tested."""
    results = analysis.results
    for name, scores in analysis.scores.items():
        data, bags = results.datasets[name], len(scores.bags)
        is_part = bags < data.get("bags", 0)
        tested = f"In {name}, {bags:,} of the {data.get('bags', 0):,} bags were tested"
        if scores.groups is not None:
            columns = data.get("columns", {})
            group, patients = columns.get("group") or "", columns.get("patients")
            is_same = group.partition(" in ")[0] == patients  # the group's also names its file
            sources = list(filter(None, [group, None if is_same else patients]))
            column = f" (by {' and '.join(sources)})" if sources else ""
            subject = f"{tested}, and they" if is_part else f"In {name}, the {bags:,} bags"
            which = "the intervals count" if results.has_fixed_splits(name) else "no split cuts"
            yield f"{subject} form {len(scores.design.units):,} groups{column}, which {which}."
        elif is_part:
            yield f"{tested}."
    if ungrouped := [name for name, scores in analysis.scores.items() if scores.groups is None]:
        yield f"In {joined(ungrouped)} there are no groups, so every bag counts as independent."


def provenance(results: Results) -> Iterator[Block]:
    yield Heading("Provenance", folded=True)
    keys = ("bags", "instances", "features", "checksum", "credit")
    rows = [[name, *(data.get(key, "") for key in keys)] for name, data in results.datasets.items()]
    table = pd.DataFrame(rows, columns=["Data", *map(str.capitalize, keys)])
    shown = table.assign(Checksum=table["Checksum"].str[:16])
    yield Table("data", "The data, with the start of the SHA-256 of its content.", shown, table)
    trials, seconds = results.trials, results.trials["seconds"].sum()
    yield Bullets(
        [
            *(
                f"{n}: {w}"
                for n, data in results.datasets.items()
                for w in data.get("warnings", [])
                if w not in data.get("cautions", ())  # those are at the top
            ),
            f"Compute: {len(trials):,} trials in {seconds / 60:,.1f} minutes, summed over the "
            "workers.",
            *(f"Hardware: {name}" for name in trials["hardware"].dropna().unique()),
            *(f"Versions: {text}" for text in trials["versions"].dropna().unique()),
        ]
    )
    if results.manifest is None:
        yield Text("The study's file was not with the results, so missing trials can't be counted.")
        return
    yield Text("To make this report again:")
    yield Text(f"{results.manifest.command}\nhybrid-mil report DIR", "code")
    yield Text("The study:")
    yield Text(results.manifest.text, "code")
