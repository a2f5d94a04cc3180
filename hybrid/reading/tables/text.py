"""A file's bytes as text."""

import gzip
import zipfile
import zlib
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from hybrid.errors import InputError
from hybrid.samples.limits import MAX_TEXT_BYTES

_BLOCK = 2**26


def read_text(path: Path, most_bytes: int | None = None) -> str:
    """UTF-8, UTF-16 or Windows-1252, compressed or not, with every line ending as \\n."""
    from bs4 import UnicodeDammit  # slow to import, and only text needs it

    content = _read_bytes(path, most_bytes or MAX_TEXT_BYTES) or b" "
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(
            "this is not a text file, nor a format that is known by its ending. "
            "Save it as CSV, Parquet or xlsx."
        )
    if not text or text.isspace():
        raise InputError("the file is empty. Check that the export finished.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path, most: int) -> bytes:
    try:
        with ExitStack() as files:
            source = _opened(path, files)
            if _stated_size(path) > most:
                raise _too_long(most)
            content = b"".join(islice(iter(partial(source.read, _BLOCK), b""), most // _BLOCK))
            is_longer = bool(source.read(1))
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError):
        raise InputError(
            "the compressed file is cut short, damaged or locked. Copy it again."
        ) from None
    if is_longer:
        raise _too_long(most)
    return content


def _stated_size(path: Path) -> int:
    """At most that of the text. A gzip file doesn't state its own."""
    if path.suffix.lower() != ".zip":
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return max(member.file_size for member in archive.infolist())


def _too_long(most: int) -> InputError:
    return InputError(
        f"it holds over {most // 2**30} GiB of text, which is the limit. "
        "Save it as Parquet, or as one .npy file per bag."
    )


def _opened(path: Path, files: ExitStack) -> Any:
    if path.suffix.lower() == ".zip":
        archive = files.enter_context(zipfile.ZipFile(path))
        members = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(members) != 1:
            raise InputError(f"the archive holds {len(members)} files. Unpack it, and give one.")
        return files.enter_context(archive.open(members[0]))
    file = files.enter_context(path.open("rb"))
    return gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file
