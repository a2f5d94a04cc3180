"""One split of `run thesis` by this code and by another version's, in turns, on one worker."""

import argparse
import tempfile
import tomllib
from pathlib import Path

import pandas as pd
import tomli_w

from benchmarks.measure import ROOT, command, print_header, print_row


def one_split(dataset: str, steps: int) -> str:
    """With one trial of the VAE, which is its share of the whole study."""
    study = tomllib.loads((ROOT / "sweeps/studies/thesis.toml").read_text(encoding="utf-8"))
    *grids, vae = study["grid"]
    grids.append(vae | {"nu": vae["nu"][0], "repeats": 1})
    study |= {"datasets": [dataset], "grid": [grid | {"steps": steps} for grid in grids]}
    return tomli_w.dumps(study | {"splits": study["splits"] | {"repeats": 1}})


def seconds(code: Path, study: str) -> float:
    """Of the trials, without the command's start."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "slice.toml").write_text(study, encoding="utf-8")
        command(code, folder, "run", "slice.toml", "--out=out", "--workers=1")
        return float(pd.read_parquet(Path(folder, "out/results"))["seconds"].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="a folder with the other version's source")
    versions = parser.parse_args().other, ROOT
    for code in versions:  # compiles the kernels
        seconds(code, one_split("musk1", steps=2))
    print_header("Data", "The other version", "This one", "Speed against it")
    totals = [0.0, 0.0]
    for dataset in ("musk1", "fox", "tiger", "musk2"):
        theirs, ours = (seconds(code, one_split(dataset, steps=1000)) for code in versions)
        totals = [totals[0] + theirs, totals[1] + ours]
        print_row([dataset, f"{theirs:.1f} s", f"{ours:.1f} s", f"{theirs / ours:.2f}×"])
    print_row(["all", *(f"{total:.1f} s" for total in totals), f"{totals[0] / totals[1]:.2f}×"])


if __name__ == "__main__":
    main()
