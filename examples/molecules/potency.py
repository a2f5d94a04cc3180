"""From a table of SMILES and potencies to bags of atoms, a study, a model and an explanation.

    pip install rdkit
    python potency.py compounds.csv --target pKi --out potency
    python potency.py new.csv --out potency

A molecule is a bag of its atoms. An atom's features are the Morgan bits that are centred on it, so
an atom's score speaks for the substructure around it.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

import hybrid
import sweeps

BITS, RADIUS = 1024, 2
# Bits need no scaling, and a few hundred molecules need more epochs than abmil's default.
ABMIL = {"method": "abmil", "scaling": "none", "epochs": 60}
MORGAN = rdFingerprintGenerator.GetMorganGenerator(radius=RADIUS, fpSize=BITS)


def atoms_of(smiles: str) -> pd.DataFrame:
    """A row for each atom. `atom_id` is RDKit's index in the SMILES as it is written."""
    molecule = Chem.MolFromSmiles(smiles)
    if molecule is None or not molecule.GetNumAtoms():
        raise hybrid.InputError(f"RDKit can't read the SMILES {smiles!r}. Correct or remove it.")
    origins = rdFingerprintGenerator.AdditionalOutput()
    origins.AllocateAtomToBits()
    MORGAN.GetFingerprint(molecule, additionalOutput=origins)
    bits = np.zeros((molecule.GetNumAtoms(), BITS), np.int8)
    for atom, set_bits in enumerate(origins.GetAtomToBits()):
        bits[atom, list(set_bits)] = 1
    about = {
        "molecule": smiles,
        "atom_id": range(len(bits)),
        "element": [atom.GetSymbol() for atom in molecule.GetAtoms()],
        # No split cuts a scaffold, so a tested molecule has no close sibling in training.
        "scaffold": MurckoScaffoldSmiles(mol=molecule) or "no ring",
    }
    return pd.DataFrame(about).join(pd.DataFrame(bits).add_prefix("bit"))


def read_compounds(table: Path, smiles: str, *others: str) -> pd.DataFrame:
    compounds = pd.read_csv(table, dtype=str, keep_default_na=False)
    if absent := {smiles, *others} - set(compounds):
        raise hybrid.InputError(
            f"there is no column {min(absent)!r}, only {list(compounds)}. Name the columns with "
            "--smiles and --target, and save the table with commas between them."
        )
    if compounds.empty:
        raise hybrid.InputError(f"{table} has no molecules. Give it a row for each.")
    compounds[smiles] = compounds[smiles].str.strip()
    if len(empty := compounds.index[compounds[smiles] == ""]):
        raise hybrid.InputError(f"row {empty[0] + 2} has no SMILES. Fill it in, or remove the row.")
    return compounds


def write_bags(table: Path, smiles: str, target: str, path: Path) -> None:
    potencies = read_compounds(table, smiles, target)[[smiles, target]].drop_duplicates()
    for row, text in potencies[target].items():
        if text and pd.isna(pd.to_numeric(text, errors="coerce")):
            raise hybrid.InputError(f"row {row + 2} has {text!r} as its {target}. Give a number.")
    bags = [atoms_of(molecule).assign(potency=value) for molecule, value in potencies.to_numpy()]
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.concat(bags).to_parquet(path, index=False)


def train(given: argparse.Namespace) -> None:
    bags, model = given.out / "atoms.parquet", given.out / "potency.model"
    reading = {"task": "regression", "label_column": "potency", "ignore_columns": ["element"]}
    study = {
        "name": "potency",
        "datasets": [{"path": bags, **reading}],
        "splits": {"kind": "kfold", "folds": 5, "repeats": 2},
        "grid": [{"method": "bag_trees"}, ABMIL],
    }
    write_bags(given.table, given.smiles, given.target, bags)
    sweeps.run(study, given.out / "study", workers=given.workers)
    print("The report is", sweeps.write_report(given.out / "study"))
    # abmil's prediction is exactly the sum over the atoms of attention times score.
    sweeps.fit(bags, model, ABMIL, **reading)
    atoms = pd.read_parquet(bags)
    some = atoms[atoms["molecule"].isin(atoms["molecule"].unique()[: given.shown])]
    print("The explanation is", sweeps.explain(model, some, given.out / "explained"))


def predict(given: argparse.Namespace) -> None:
    compounds, out = read_compounds(given.table, given.smiles), given.out / "predictions.csv"
    atoms = pd.concat(map(atoms_of, compounds[given.smiles].unique()), ignore_index=True)
    predictions = sweeps.predict(given.out / "potency.model", atoms, allow_shift=given.allow_shift)
    predictions = predictions.rename(columns={"bag": given.smiles})
    table = compounds.merge(predictions, how="left", on=given.smiles, suffixes=("_given", ""))
    table.to_csv(out, index=False)
    print("The predictions are in", out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", type=Path, help="a CSV file with a row for each molecule")
    parser.add_argument("--smiles", default="smiles", help="the column of SMILES")
    parser.add_argument(
        "--target", help="the column to learn; without it, the saved model predicts"
    )
    parser.add_argument("--out", required=True, type=Path, help="the folder to write")
    parser.add_argument("--workers", type=int, help="as for `hybrid-mil run`")
    parser.add_argument("--shown", type=int, default=12, help="how many molecules to explain")
    parser.add_argument(
        "--allow-shift", action="store_true", help="predict molecules unlike the training ones too"
    )
    given = parser.parse_args()
    warnings.formatwarning = lambda notice, *_: f"{notice}\n"
    try:
        (train if given.target else predict)(given)
    except (hybrid.InputError, OSError) as error:
        parser.exit(2, f"{error}\n".replace("`allow_shift`", "--allow-shift"))


if __name__ == "__main__":
    main()
