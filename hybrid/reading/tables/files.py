"""Delimited text, xlsx and Parquet files as tables."""

import csv
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.tables import names
from hybrid.reading.tables.table import (
    HEAD,
    Table,
    find_start,
    from_arrow,
    from_text_columns,
)
from hybrid.reading.tables.text import read_text
from hybrid.samples.limits import check_size
from hybrid.spelling import key

# Of equally good delimiters the first wins: commas may be decimal marks, and spaces anything.
_DELIMITERS = ("\t", ";", "|", ",")
_HEAD_CHARACTERS = 2**24


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_table(path: Path, headings: Iterable[str | None] = (), sheet: str | None = None) -> Table:
    """`headings` are names by which its header can be recognised, beside the usual ones of bags."""
    known = frozenset(key(name) for name in headings if name and not name.isdigit()).union(
        *names.BAG
    )
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    if is_workbook(path):
        return _read_workbook(path, sheet, known)
    return parse_delimited(read_text(path), known)


def parse_delimited(text: str, known: frozenset[str]) -> Table:
    lines = text[:_HEAD_CHARACTERS].split("\n", HEAD)[:HEAD]
    heads = {mark: [_cells(line, mark) for line in lines] for mark in _DELIMITERS}
    delimiter = max(_DELIMITERS, key=lambda mark: _regularity(heads[mark]))
    head = heads[delimiter]
    if not _regularity(head):
        if not any(len(line.split()) > 1 for line in lines):
            raise InputError(
                "it has only one column. Separate the columns by commas, semicolons or tabs."
            )
        return parse_delimited(re.sub(r"(?<=\S) +(?=\S)", "\t", text), known)
    start, has_header = find_start(head, known)
    skipped = sum(len(line) + 1 for line in lines[:start])
    body = text[skipped:]
    if f'{delimiter} "' in body:  # a quote after a space would count as text
        body = body.replace(f'{delimiter} "', f'{delimiter}"')
    columns, rows = split_columns(body, delimiter, len(head[start]), start + 1)
    table = from_text_columns(columns, rows, has_header, head[:start])
    table.delimiter = delimiter
    return table


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # one enormous cell
        return [line]


def _regularity(head: list[list[str]]) -> int:
    """How many rows share the commonest width above one."""
    widths = Counter(len(row) for row in head if len(row) > 1)
    return max(widths.values(), default=0)


def split_columns(
    body: str, delimiter: str, width: int, first_row: int, quote: str = '"'
) -> tuple[list[pa.ChunkedArray], Any]:
    """Every cell as text, so that no id or label is retyped, and each row's number."""
    check_size(body.count("\n"), width)
    odd_rows = []

    def note(row: Any) -> str:
        odd_rows.append(row)
        return "skip"

    header = [str(number) for number in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode() + b"\n"),
        pyarrow.csv.ReadOptions(column_names=header, use_threads=False, block_size=2**25),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char=quote,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=note,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string())),
    )
    for row in odd_rows:
        if row.text.replace(delimiter, "").strip():
            raise InputError(
                f"row {first_row + row.number - 1} has {row.actual_columns} columns, but row "
                f"{first_row} has {width}. Give every row the same width, and quote cells that "
                f"hold {delimiter!r}."
            )
    rows = np.delete(np.arange(len(table) + len(odd_rows)), [row.number - 1 for row in odd_rows])
    return table.columns, rows + first_row


def _read_parquet(path: Path) -> Table:
    try:
        file = pq.ParquetFile(path)
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        return from_arrow(file.read())
    except pa.ArrowException as error:
        raise InputError(
            f"this is not a readable Parquet file ({error}). Export it again."
        ) from None


def _read_workbook(path: Path, asked: str | None, known: frozenset[str]) -> Table:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            if asked is not None and asked not in book.sheetnames:
                raise InputError(f"it has no sheet {asked!r}, only {listing(book.sheetnames)}.")
            sheets = book.worksheets if asked is None else [book[asked]]
            for sheet in sheets:
                sheet.reset_dimensions()
            # A cover sheet, or one of notes, may come before the table.
            sheet = max(sheets, key=lambda sheet: _likeness_to_a_table(sheet, known))
            cells = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
    except (zipfile.BadZipFile, KeyError, SyntaxError):
        raise InputError(
            "this is not a readable xlsx workbook. Save it again, or as CSV."
        ) from None
    if not any(map(any, cells)):
        raise InputError(f"the sheet {sheet.title!r} is empty. Name another with `sheet`.")
    start, has_header = find_start([row or [""] for row in cells[:HEAD]], known)
    columns = [
        pa.chunked_array([[row[place] if place < len(row) else "" for row in cells[start:]]])
        for place in range(max(map(len, cells[start:])))
    ]
    table = from_text_columns(columns, np.arange(start, len(cells)) + 1, has_header, cells[:start])
    if asked is None and len(book.sheetnames) > 1:
        notify(f"Read the sheet {sheet.title!r}. Name another with `sheet`.")
    return table


def _likeness_to_a_table(sheet: Any, known: frozenset[str]) -> tuple[int, bool]:
    """A header has the known names side by side. Notes that explain them list them downwards."""
    head = sheet.iter_rows(max_row=HEAD, values_only=True)
    by_row = [{key(cell) for cell in row if isinstance(cell, str)} & known for row in head]
    most = max(map(len, by_row), default=0)
    return most, len(set().union(*by_row)) == most
