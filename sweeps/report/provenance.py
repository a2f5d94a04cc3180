"""What was compared, where the numbers come from, and how to make them again."""

from collections.abc import Iterator

import pandas as pd

from hybrid.training.stored import ABOUT_D
from sweeps.report.document import Block, Bullets, Heading, Table, Text
from sweeps.report.naming import shared_settings
from sweeps.report.results import Results
from sweeps.report.wording import counted, joined

_SYMBOLS = {
    "ξ": "ξ is the width of the network's layers.",
    "β": "β weighs the VAE's pull towards a standard normal code.",
}


def describe_methods(results: Results) -> tuple[list[str], str]:
    """A line for each method and plug-in, and a sentence on how to read the settings' names."""
    cards = [card for one in results.settings.values() for card in (one.card, *one.card.candidates)]
    lines = {card.title: card.about for card in cards}
    if any(card.twin for card in cards):  # the others are explained in terms of it
        lines = {"D": ABOUT_D} | lines
    lines |= {name: about for card in cards for name, about in card.plugins.items()}
    shared = shared_settings(results.settings.values())
    symbols = [
        meaning
        for symbol, meaning in _SYMBOLS.items()
        if any(symbol in text for text in (shared, *results.names.values()))
    ]
    reading = [
        *symbols,
        *([f"Wherever they apply, all have {shared}."] if shared else []),
        "Settings that a name leaves out have their defaults.",
    ]
    return [f"{name}: {about}" for name, about in lines.items()], " ".join(reading)


def describe_targets(results: Results) -> Iterator[str]:
    for name, data in results.datasets.items():
        if words := data.get("task_in_words"):
            yield f"The task on {name} is {data['task']}: {words}."


def describe_splits(results: Results) -> str:
    if results.manifest is None:
        return f"The splits are {', '.join(results.trials['split_scheme'].unique())}."
    manifest, sentences = results.manifest, []
    drawn = [
        name
        for name in results.datasets
        if not results.datasets[name].get("splits") and name not in results.external
    ]
    if repeats := sorted({cell.repeats for cell in manifest.cells if cell.dataset in drawn}):
        times = f"{repeats[0]:,} to " * (len(repeats) > 1) + counted(repeats[-1], "repeat")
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
    for name, data in results.datasets.items():
        if data["groups"]:
            sources = dict.fromkeys(filter(None, map(data["columns"].get, ("group", "patients"))))
            column = f" (by {' and '.join(sources)})" if sources else ""
            sentences.append(
                f"In {name}, the {data['bags']:,} bags form {data['groups']:,} groups{column}, "
                "which " + ("no split cuts." if name in drawn else "the intervals count.")
            )
    if ungrouped := [name for name, data in results.datasets.items() if not data["groups"]]:
        sentences.append(
            f"In {joined(ungrouped)} there are no groups, so every bag is taken to be independent."
        )
    return " ".join(sentences)


def provenance(results: Results) -> Iterator[Block]:
    yield Heading("Provenance")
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
