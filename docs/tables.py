"""Write the manual's tables of commands, methods and options again, from the code.

python docs/tables.py
"""

import json
import re
from argparse import Action, ArgumentParser
from collections.abc import Iterable
from pathlib import Path

from hybrid.learners import registry
from hybrid.learners.networks.base import NetworkLearner
from hybrid.networks import architectures
from hybrid.options import Options
from hybrid.splits import Splits
from sweeps.cli import build_parser
from sweeps.cli.shared import flagged_options
from sweeps.plan.grid import GridOptions, Selection
from sweeps.plan.study import built_in_studies, load_study
from sweeps.store.manifest import ReportOptions

FOLDER = Path(__file__).parent
MARKED_TABLE = re.compile(r"(<!-- ([\w ]+), from tables.py -->\n)(\|.*\n)*")
_SET_IN_SELECT = Selection.model_fields.keys()


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    text = "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
    return re.sub(r"\]\((?=\w+\.md)", "](../", text)  # the options name the pages of docs/


def shown(value: object) -> str:
    return "–" if value in (None, {}) else f"`{json.dumps(value)}`"


def methods() -> str:
    rows = ([f"`{name}`", learner.about] for name, learner in registry.built_in().items())
    return table(["`method`", "What it is"], rows)


def networks() -> str:
    def row(name: str) -> list[str]:
        architecture = architectures.named(name)
        keys = ", ".join(f"`{key}`" for key in architecture.setting_keys)
        preset = ", ".join(f"`{key}` = {shown(v)}" for key, v in architecture.preset.items())
        return [f"`{name}`", architecture.about, keys or "–", preset or "–"]

    header = ["`network`", "What it is", "Its settings", "Its own defaults"]
    return table(header, map(row, architectures.names()))


def readers(key: str) -> str:
    names, every = registry.readers_of(key), registry.built_in()
    if len(names) == len(every):
        return "all"
    shaped = [
        name for name in architectures.names() if key in architectures.named(name).setting_keys
    ]
    if shaped == architectures.names():
        return "built-in networks"
    if shaped:
        return "the network " + " or ".join(f"`{name}`" for name in shaped)
    of_networks = {name for name, learner in every.items() if isinstance(learner, NetworkLearner)}
    if of_networks <= set(names):
        return ", ".join(["networks", *(f"`{name}`" for name in names if name not in of_networks)])
    return ", ".join(f"`{name}`" for name in names)


def settings() -> str:
    fields = sorted(registry.fields().items(), key=lambda item: readers(item[0]))
    rows = (
        [f"`{key}`", shown(field.default), readers(key), str(field.title)]
        for key, field in fields
        if key not in _SET_IN_SELECT
    )
    return table(["Key", "Default", "Read by", "Meaning"], rows)


def keys(options: type[Options]) -> str:
    rows = ([f"`{k}`", shown(f.default), str(f.title)] for k, f in options.model_fields.items())
    return table(["Key", "Default", "Meaning"], rows)


def studies() -> str:
    def row(name: str) -> list[str]:
        study = load_study(name)
        trials = sum(len(study.splits.places(cell.repeats)) for cell in study.cells)
        return [f"`{name}`", f"{trials:,}", study.description]

    return table(["Name", "Trials", "What it runs"], map(row, built_in_studies()))


def commands() -> dict[str, ArgumentParser]:
    (choice,) = (action for action in build_parser()._actions if action.dest == "command")
    return dict(choice.choices or {})


def arguments(actions: Iterable[Action]) -> str:
    def row(action: Action) -> list[str]:
        value = str(action.metavar or "") or "\\|".join(action.choices or ())
        usage = " ".join([", ".join(action.option_strings), value]).strip()
        text = re.sub(r"(--[a-z-]+|\$\w+|s3://)", r"`\1`", str(action.help))
        return [f"`{usage}`", f"{text[0].upper()}{text[1:]}."]

    return table(["Argument", "Meaning"], map(row, actions))


def tables() -> dict[str, str]:
    made = {
        "methods": methods(),
        "settings": settings(),
        "networks": networks(),
        "studies": studies(),
    }
    made |= {"splits": keys(Splits), "grid": keys(GridOptions)}
    made |= {"select": keys(Selection), "report": keys(ReportOptions)}
    reading = {*flagged_options(), "data_dir"}
    for name, parser in commands().items():
        of_command = (action for action in parser._actions if action.dest not in {"help", *reading})
        made[f"command {name}"] = arguments(of_command)
    made["reading"] = arguments(
        action for action in commands()["run"]._actions if action.dest in reading
    )
    return made


def pages() -> dict[Path, str]:
    made = tables()
    texts = {path: path.read_text(encoding="utf-8") for path in FOLDER.glob("reference/*.md")}
    placed = {mark[2] for text in texts.values() for mark in MARKED_TABLE.finditer(text)}
    if missing := sorted(made.keys() - placed):
        raise SystemExit(f"No page has the mark <!-- {missing[0]}, from tables.py -->. Add it.")
    return {path: MARKED_TABLE.sub(lambda m: m[1] + made[m[2]], t) for path, t in texts.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
