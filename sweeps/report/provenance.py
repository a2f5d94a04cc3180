"""Where a report's numbers come from, and how to make them again."""

from collections.abc import Iterator

import pandas as pd

from sweeps.report.document import Block, Bullets, Heading, Table, Text
from sweeps.report.results import Results


def describe_splits(results: Results) -> str:
    if results.manifest is None:
        return f"Splits: {', '.join(results.trials['split_scheme'].unique())}."
    return f"Splits: {results.manifest.splits.describe()}."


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
