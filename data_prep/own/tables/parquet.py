"""Parquet, with the images' bytes in a column as Hugging Face writes it, or with their paths."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from data_prep.errors import DataError
from data_prep.job import Job, listing, parsing
from data_prep.own.tables.table import Table, as_text
from data_prep.tree import Entry, Home

BATCH_ROWS = 64
IMAGE_HEADERS = ("image", "img", "jpg", "png", "bytes")
KIND = "a Parquet file"


def count_images(file: Entry) -> int:
    """The images that lie inside the file. Only its footer is read."""
    with parsing(file, KIND), pq.ParquetFile(file.path) as parquet:
        return parquet.metadata.num_rows if _image_column(file, parquet.schema_arrow) else 0


def read_parquet(job: Job, file: Entry) -> Table:
    """Streams the images' bytes to a scratch file, from which any process can decode them."""
    with (
        parsing(file, KIND),
        pq.ParquetFile(file.path, buffer_size=1 << 20, pre_buffer=False) as parquet,
        tempfile.NamedTemporaryFile(dir=job.scratch, delete=False) as spool,
    ):
        schema, total = parquet.schema_arrow, parquet.metadata.num_rows
        image = _image_column(file, schema)
        header = [field.name for field in schema if not _holds_images(field.type)]
        columns: list[list[str]] = [[] for _ in header]
        files: list[Entry] = []
        home = Home(file.shown, spool.name)
        wanted = [*header, image] if image else header
        for batch in parquet.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False):
            for name, cells in zip(header, columns, strict=True):
                cells += map(as_text, batch.column(name).to_pylist())
            if image:
                files += _spool(file, batch.column(image).to_pylist(), len(files), home, spool)
                job.progress(f"Reading {file.name}", len(files), total)
        declared = _class_names(schema)
    for column, name in enumerate(header):
        if name in declared:
            columns[column] = _named(file, columns[column], declared[name])
    chosen = [declared[name] for name in declared if name == job.options.label_column]
    classes = next(iter(chosen or declared.values()), ())
    return Table(str(file), header, columns, range(1, total + 1), "row", files or None, classes)


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _image_column(file: Entry, schema: pa.Schema) -> str | None:
    names = [field.name for field in schema if _holds_images(field.type)]
    usual = [name for name in names if name.lower() in IMAGE_HEADERS]
    if len(usual or names) > 1:
        raise DataError(
            f"{file} has images in the columns {listing(names)}. Name the one to use `image`."
        )
    return next(iter(usual or names), None)


def _spool(file: Entry, cells: list, done: int, home: Home, spool: IO[bytes]) -> Iterator[Entry]:
    for number, cell in enumerate(cells, start=done + 1):
        content, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, "")
        if content is None and path:  # The row only points to a file.
            yield Entry.of(Path(file.path).parent / path)
            continue
        row = f"row {number}"
        span = spool.tell(), spool.write(content or b"")
        yield Entry(PurePosixPath(path or row).parts, home, row, span)


def _class_names(schema: pa.Schema) -> dict[str, tuple[str, ...]]:
    """Hugging Face's `ClassLabel` columns. A name that occurs twice gets its number as well."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    declared = {}
    for column, feature in metadata.get("info", {}).get("features", {}).items():
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            names: dict[str, None] = {}
            for number, name in enumerate(map(as_text, feature.get("names") or ())):
                names[f"{name} ({number})" if name in names else name] = None
            if names:
                declared[column] = tuple(names)
    return declared


def _named(file: Entry, numbers: list[str], classes: tuple[str, ...]) -> list[str]:
    name_of = {str(number): name for number, name in enumerate(classes)} | {"-1": "", "": ""}
    if wrong := set(numbers) - set(name_of):
        raise DataError(
            f"{file} has the label {min(wrong)}, but names only {len(classes):,} classes. "
            "Export it again."
        )
    return [name_of[number] for number in numbers]
