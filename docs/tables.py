"""Write the manual's tables of methods and settings again, from the code.

python docs/tables.py
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from hybrid.learners import registry
from hybrid.learners.networks.base import NetworkLearner
from hybrid.nn.options import ABMIL_RECIPE, OF_THESIS, SHAPE, marked

FOLDER = Path(__file__).parent


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def methods() -> str:
    learners = registry.built_in().items()
    return table(["`method`", "What it is"], ([f"`{name}`", one.about] for name, one in learners))


def readers(key: str) -> str:
    names, every = registry.readers_of(key), registry.built_in()
    networks = [name for name, one in every.items() if isinstance(one, NetworkLearner)]
    names += ["abmil"] * (key == "network")  # which is that setting's value by another name
    if len(names) == len(every):
        return "all"
    if key in marked(SHAPE):
        return "the thesis's network" if key in marked(OF_THESIS) else "built-in networks"
    others = [f"`{name}`" for name in names if name not in networks]
    return ", ".join(
        ["networks", *others] if set(networks) <= set(names) else map("`{}`".format, names)
    )


def settings() -> str:
    fields = sorted(registry.fields().items(), key=lambda item: readers(item[0]))
    rows = ([f"`{k}`", f"`{json.dumps(f.default)}`", readers(k), str(f.title)] for k, f in fields)
    return table(["Key", "Default", "Read by", "Meaning"], rows)


def recipe() -> str:
    values = [f"`{json.dumps(value)}`" for value in ABMIL_RECIPE.values()]
    return table([f"`{key}`" for key in ABMIL_RECIPE], [values])


def pages() -> dict[Path, str]:
    made = {"methods": methods(), "settings": settings(), "recipe": recipe()}
    texts = {
        FOLDER / n: (FOLDER / n).read_text(encoding="utf-8") for n in ("studies.md", "slides.md")
    }
    pattern = r"(<!-- (\w+), from tables.py -->\n)(\|.*\n)*"
    return {
        path: re.sub(pattern, lambda m: m[1] + made[m[2]], text) for path, text in texts.items()
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
