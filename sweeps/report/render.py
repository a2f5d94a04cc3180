"""A document as HTML, Markdown, LaTeX, CSV and figure files."""

import base64
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2
import pandas as pd

from hybrid.storage.output_folder import OutputFolder
from sweeps.report import escape
from sweeps.report.document import Block, Bullets, Document, Gallery, Heading, Link, Table, Text
from sweeps.store.folder import REPORT_INDEX

MOST_ROWS = 400  # on a page; the CSV has them all
_ROWS_A_PAGE = 45
_MARKED = {"best": r"\textbf{%s}", "tied": r"\underline{%s}"}
_ABOUT_MARKS = "The best is bold, and those that are not shown to be worse are underlined."


def _rows(frame: pd.DataFrame) -> list[list[str]]:
    return [list(map(str, frame.columns)), *frame.head(MOST_ROWS).astype(str).to_numpy().tolist()]


def _caption(table: Table) -> str:
    more = f" These are the first {MOST_ROWS} of {len(table.shown):,} rows; the CSV has all."
    return table.caption + (more if len(table.shown) > MOST_ROWS else "")


def html(document: Document) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    environment.globals |= {"rows": _rows, "caption": _caption, "kind": lambda b: type(b).__name__}
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("page.html").render(document=document)


def markdown_table(frame: pd.DataFrame) -> str:
    header, *body = ([escape.markdown(cell) for cell in row] for row in _rows(frame))
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])


def _markdown(block: Block) -> str:
    match block:
        case Heading(text):
            return f"## {escape.markdown(text)}"
        case Text(text, "code"):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}\n{text.rstrip()}\n{fence}"
        case Text(text, style):
            return f"**{escape.markdown(text)}**" if style else escape.markdown(text)
        case Bullets(lines):
            return "\n".join(f"- {escape.markdown(line)}" for line in lines)
        case Link(text, path):
            return f"[{escape.markdown(text)}]({path})"
        case Table():
            return f"{escape.markdown(_caption(block))}\n\n{markdown_table(block.shown)}"
        case Gallery(caption, pictures):
            links = [f"![{escape.markdown(p.description)}](figures/{p.name}.png)" for p in pictures]
            return "\n".join([escape.markdown(caption), "", *links])


def markdown(document: Document) -> str:
    return (
        "\n\n".join([f"# {escape.markdown(document.title)}", *map(_markdown, document.blocks)])
        + "\n"
    )


def _latex_rows(table: Table) -> list[list[str]]:
    rows = [list(map(escape.latex, row)) for row in _rows(table.shown)]
    for row, marks in zip(
        rows[1:], () if table.marks is None else table.marks.to_numpy(), strict=False
    ):
        row[:] = (_MARKED.get(mark, "%s") % cell for cell, mark in zip(row, marks, strict=True))
    return rows


def _tabular(header: list[str], body: list[list[str]], footnotes: Sequence[str] = ()) -> str:
    head, *lines = (" & ".join(row) + r" \\" for row in [header, *body])
    start = rf"\begin{{tabular}}{{{'l' * len(header)}}}"
    across = rf"\multicolumn{{{len(header)}}}{{p{{0.8\linewidth}}}}"
    notes = [rf"{across}{{\footnotesize {escape.latex(note)}}} \\" for note in footnotes]
    return "\n".join(
        [start, r"\toprule", head, r"\midrule", *lines, r"\bottomrule", *notes, r"\end{tabular}"]
    )


def latex_table(table: Table, footnotes: Sequence[str]) -> str:
    """A table as a `tabular`, which needs only booktabs."""
    header, *body = _latex_rows(table)
    comment = "" if table.marks is None else f"% {_ABOUT_MARKS}\n"
    return f"{comment}{_tabular(header, body, footnotes)}\n"


def _latex(block: Block) -> Iterator[str]:
    match block:
        case Heading(text):
            yield rf"\section*{{{escape.latex(text)}}}"
        case Text(text, "code"):
            yield from (rf"\texttt{{{escape.latex(line)}}}" for line in text.splitlines())
        case Text(text):
            yield escape.latex(text)
        case Bullets(lines):
            yield from map(escape.latex, lines)
        case Table():
            yield escape.latex(
                _caption(block) + ("" if block.marks is None else f" {_ABOUT_MARKS}")
            )
            header, *body = _latex_rows(block)
            for start in range(0, len(body), _ROWS_A_PAGE):
                yield rf"\fitted{{{_tabular(header, body[start : start + _ROWS_A_PAGE])}}}"
        case Gallery(caption, pictures):
            yield escape.latex(caption)
            yield " ".join(
                rf"\includegraphics[width=0.48\linewidth]{{figures/{p.name}.pdf}}" for p in pictures
            )


def latex(document: Document) -> str:
    preamble = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\newcommand{\fitted}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\small#1}}
\setlength{\parindent}{0pt}\setlength{\parskip}{6pt}\raggedright
\begin{document}"""
    title = rf"{{\LARGE {escape.latex(document.title)}}}"
    paragraphs = [paragraph for block in document.blocks for paragraph in _latex(block)]
    return "\n\n".join([preamble, title, *paragraphs, "\\end{document}\n"])


def csv_table(table: Table) -> str:
    frame = table.shown if table.data is None else table.data
    return str(
        escape.spreadsheet_frame(frame).to_csv(
            index=False, float_format="%.6g", lineterminator="\n"
        )
    )


def _files(document: Document) -> dict[str, bytes]:
    texts = {
        "index.html": html(document),
        "report.md": markdown(document),
        "report.tex": latex(document),
    }
    for table in document.tables:
        texts[f"{table.name}.csv"] = csv_table(table)
        texts[f"{table.name}.tex"] = latex_table(table, document.cautions)
    files = {name: text.encode() for name, text in texts.items()} | document.files
    for picture in document.pictures:
        files |= {
            f"figures/{picture.name}.png": picture.png,
            f"figures/{picture.name}.pdf": picture.pdf,
        }
    for subfolder, part in document.parts.items():
        files |= {f"{subfolder}/{name}": content for name, content in _files(part).items()}
    return files


def write(document: Document, folder: Path, is_ours: bool) -> None:
    """Write every format, and remove what an earlier report wrote there and this one doesn't.

    Unless the folder `is_ours`, only an earlier report's files may be replaced.
    """
    files = _files(document)
    with OutputFolder(folder, REPORT_INDEX) as output:
        if not is_ours:
            output.refuse_to_replace_others(files, "report")
        for name, content in files.items():
            output.write(name, content)
