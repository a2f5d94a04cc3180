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
from hybrid.networks.options import ABMIL, OF_ABMIL, OF_THESIS, PRESETS, SHAPE, marked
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
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def shown(value: object) -> str:
    return "–" if value in (None, {}) else f"`{json.dumps(value)}`"


def methods() -> str:
    learners = registry.built_in().items()
    return table(["`method`", "What it is"], ([f"`{name}`", one.about] for name, one in learners))


def readers(key: str) -> str:
    names, every = registry.readers_of(key), registry.built_in()
    networks = [name for name, one in every.items() if isinstance(one, NetworkLearner)]
    if len(names) == len(every):
        return "all"
    if key in marked(OF_ABMIL):
        return "the network `abmil`"
    if key in marked(SHAPE):
        return "the thesis's network" if key in marked(OF_THESIS) else "built-in networks"
    others = [f"`{name}`" for name in names if name not in networks]
    return ", ".join(
        ["networks", *others] if set(networks) <= set(names) else map("`{}`".format, names)
    )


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


def recipe() -> str:
    return table([f"`{key}`" for key in PRESETS[ABMIL]], [[*map(shown, PRESETS[ABMIL].values())]])


def studies() -> str:
    def row(name: str) -> list[str]:
        study = load_study(name)
        trials = sum(len(study.splits.places(cell.repeats)) for cell in study.cells)
        return [f"`{name}`", f"{trials:,}", study.description]

    return table(["Name", "Trials", "What it runs"], map(row, built_in_studies()))


def commands() -> dict[str, ArgumentParser]:
    (choice,) = (one for one in build_parser()._actions if one.dest == "command")
    return dict(choice.choices or {})


def arguments(actions: Iterable[Action]) -> str:
    def row(one: Action) -> list[str]:
        value = str(one.metavar or "") or "\\|".join(one.choices or ())
        usage = " ".join([", ".join(one.option_strings), value]).strip()
        text = re.sub(r"(--[a-z-]+|\$\w+|s3://)", r"`\1`", str(one.help))
        return [f"`{usage}`", f"{text[0].upper()}{text[1:]}."]

    return table(["Argument", "Meaning"], map(row, actions))


def tables() -> dict[str, str]:
    made = {"methods": methods(), "settings": settings(), "recipe": recipe(), "studies": studies()}
    made |= {"splits": keys(Splits), "grid": keys(GridOptions)}
    made |= {"select": keys(Selection), "report": keys(ReportOptions)}
    reading = {*flagged_options(), "data_dir"}
    for name, parser in commands().items():
        own = (one for one in parser._actions if one.dest not in {"help", *reading})
        made[f"command {name}"] = arguments(own)
    made["reading"] = arguments(one for one in commands()["run"]._actions if one.dest in reading)
    return made


def pages() -> dict[Path, str]:
    made, texts = tables(), {path: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.md")}
    placed = {found[2] for text in texts.values() for found in MARKED_TABLE.finditer(text)}
    if missing := sorted(made.keys() - placed):
        raise SystemExit(f"No page has the mark <!-- {missing[0]}, from tables.py -->. Add it.")
    return {path: MARKED_TABLE.sub(lambda m: m[1] + made[m[2]], t) for path, t in texts.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
