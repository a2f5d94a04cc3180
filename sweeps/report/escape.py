"""Keep users' names as text, wherever they are shown."""

import re
import unicodedata
from collections.abc import Collection

import pandas as pd

from sweeps.console import printable

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "-": "{-}", "`": r"\`{}"},
    "²": r"$^2$",
    **{"α": r"$\alpha$", "β": r"$\beta$", "ν": r"$\nu$", "ξ": r"$\xi$", "±": r"$\pm$"},
    **{"−": "$-$", "×": r"$\times$", "–": "--", "…": r"\dots{}", "ß": r"\ss{}", "ø": r"\o{}"},
}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"'}
_ACCENTS |= {"\u030a": "r", "\u030c": "v", "\u0327": "c"}
_OF_FORMULAS = ("=", "+", "-", "@", "\t", "\r")


def markdown(text: str) -> str:
    entities = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore between letters or digits is never emphasis.
    escaped = re.sub(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", entities)
    return re.sub(r"^(\d+(?=[.)] )|(?=[-+] ))", r"\1\\", escaped)


def latex(text: str) -> str:
    return "".join(map(_latex_character, printable(text)))


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"{{[U+{ord(character):04X}]}}"  # pdfLaTeX would stop at it


def spreadsheet(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from taking text for a formula."""
    if not (isinstance(cell, str) and cell.lstrip(" ").startswith(_OF_FORMULAS)):
        return cell
    return cell if re.fullmatch(r"[-+][\d.]+", cell) else f"'{cell}"


def spreadsheet_frame(frame: pd.DataFrame) -> pd.DataFrame:
    safe = frame.copy()
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        safe[column] = frame[column].map(spreadsheet)
    return safe.rename(columns=spreadsheet)


def file_names(names: Collection[str]) -> dict[str, str]:
    """A safe and distinct file name for each name."""
    slugs = [re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] for name in names]
    return {
        name: slug if slug and slugs.count(slug) == 1 else f"{slug}_{number + 1}"
        for number, (name, slug) in enumerate(zip(names, slugs, strict=True))
    }
