"""Rows to the bytes of a Parquet file and back, with any change to those bytes noticed."""

import hashlib
from collections.abc import Container

import pyarrow as pa
import pyarrow.parquet as pq

from hybrid.errors import DamagedFileError
from hybrid.storage.migrations.store import unsealed_rows
from sweeps.store import schema

# The logits are most of a file. They seldom repeat, but their bytes do, place by place.
_ENCODING = {
    "compression": "zstd",
    "use_dictionary": [
        "test_bag_ids.list.element",
        "test_bags.list.element",
        "test_labels.list.element",
        "dataset",
        "settings",
        "card",
    ],
    "use_byte_stream_split": ["test_logits.list.element.list.element"],
}
# Parquet's own checksums leave out the footer and the pages' headers. So the footer holds a seal:
# the SHA-256 of the whole file, as it was with zeros in the seal's place.
_SEAL_KEY, _BLANK = b"hybrid-mil sha256", b"0" * 64


def encoded(rows: pa.Table) -> bytes:
    """Return the bytes of a sealed results file with these rows."""
    marked = rows.replace_schema_metadata({schema.FORMAT_KEY: str(schema.FORMAT)})
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, marked.schema, write_page_checksum=True, **_ENCODING) as writer:
        writer.write_table(marked)
        writer.add_key_value_metadata({_SEAL_KEY: _BLANK})
    content: bytes = sink.getvalue().to_pybytes()
    return _with_seal(content, _BLANK, _digest(content))


def decoded(content: bytes, columns: Container[str] | None, name: str) -> pa.Table:
    """Return a file's rows with those of `columns` that it has, or raise DamagedFileError."""
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        metadata = file.metadata.metadata or {}
        seal, version = metadata.get(_SEAL_KEY), metadata.get(schema.FORMAT_KEY, b"")
        if seal is not None and _digest(_with_seal(content, seal, _BLANK)) != seal:
            raise DamagedFileError("it has changed since it was written")
        if not version.isdigit():
            raise DamagedFileError("hybrid-mil did not write it")
        wanted = [c for c in file.schema_arrow.names if columns is None or c in columns]
        schema.check_format(int(version), schema.FORMAT, name)
        if seal is None:
            return unsealed_rows(file, int(version)).select(wanted).replace_schema_metadata()
        return file.read(wanted, use_threads=False).replace_schema_metadata()
    except (pa.ArrowException, OSError, UnicodeError):
        raise DamagedFileError("it is truncated, corrupt or not Parquet") from None


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _with_seal(content: bytes, old: bytes, new: bytes) -> bytes:
    before, _, after = content.rpartition(old) if old else (content, b"", b"")
    return before + new + after
