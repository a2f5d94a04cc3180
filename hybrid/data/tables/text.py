"""A file's bytes as text."""

import gzip
import zlib
from pathlib import Path

from bs4 import UnicodeDammit

from hybrid.data.limits import MAX_TEXT_BYTES
from hybrid.errors import InputError

_BLOCK = 2**26


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252, gzipped or not, with every line ending as \\n."""
    content = _read_bytes(path) or b" "
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(
            "this is not a text file, nor a format that is known by its ending. "
            "Save it as CSV, Parquet or xlsx."
        )
    if not text or text.isspace():
        raise InputError("the file is empty. Check that the export finished.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    blocks, size = [], 0 if zipped else path.stat().st_size
    try:
        with gzip.open(path) if zipped else path.open("rb") as source:
            while size <= MAX_TEXT_BYTES and (block := source.read(_BLOCK)):
                blocks.append(block)
                size += zipped * len(block)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("the gzip file is cut short or damaged. Copy it again.") from None
    if size > MAX_TEXT_BYTES:
        raise InputError(
            f"it holds over {MAX_TEXT_BYTES // 2**30} GiB of text, which is the limit. "
            "Save it as Parquet, or as one .npy file a bag."
        )
    return b"".join(blocks)
