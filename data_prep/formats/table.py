"""A CSV of image paths and labels, as programs and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import DataError
from data_prep.job import listing
from data_prep.tree import IMAGE, Entry

LABEL_HEADERS = ("label", "labels", "class", "classname", "classid", "category", "target", "y")
"""In order of preference."""
SPLIT_HEADERS = ("split", "set", "subset", "partition")
ROW_NUMBER_HEADERS = ("", "id", "index", "unnamed0")

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Row:
    where: str
    path: str
    label: str
    """Empty when the table has no labels."""
    split: str
    """In lower case. Empty when the table has no such column."""


def mentions_images(file: Entry) -> bool:
    """Tells a table of images from notes, without parsing what may be neither."""
    with Path(file.path).open("rb") as stream:
        start = stream.read(1 << 16).replace(b"\0", b"").decode("latin1")
    return any(IMAGE.search(word) for word in re.split(r"[\s,;|\"']+", start))


def has_label_header(file: Entry) -> bool:
    return any(name in LABEL_HEADERS for name in _parse(file)[0])


def read_rows(file: Entry) -> list[Row]:
    header, lines = _parse(file)
    path_column = _path_column(file, lines[0])
    split_column = next((header.index(name) for name in SPLIT_HEADERS if name in header), None)
    label_column = _label_column(file, header, lines, {path_column, split_column})
    rows = []
    for number, cells in lines:
        where = f"{file}, line {number}"
        path = cells[path_column].replace("\\", "/")
        label = "" if label_column is None else _class_name(cells[label_column])
        split = "" if split_column is None else cells[split_column].lower()
        if not IMAGE.search(path):
            raise DataError(f"{where}: `{path}` is not an image's path. Correct or remove the row.")
        if header and any(cells[len(header) :]):
            raise DataError(f"{where}: more cells than headers. Quote cells that hold separators.")
        if label_column is not None and label in ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL"):
            raise DataError(f"{where}: {path} has no label. Add one, or remove the row.")
        rows.append(Row(where, path, label, split))
    return rows


def _parse(file: Entry) -> tuple[list[str], list[Line]]:
    """The header, if there is one, and the rows from the first that names an image."""
    try:
        text = Path(file.path).read_text(encoding="utf-8-sig")
        lines = max((_split(text, separator) for separator in ",;\t|"), key=_fit)
    except (UnicodeDecodeError, csv.Error) as error:
        raise DataError(f"Cannot read {file}: {error}. Save it as CSV UTF-8.") from error
    first = next((i for i, (_, cells) in enumerate(lines) if any(map(IMAGE.search, cells))), None)
    if first is None:
        raise DataError(
            f"No cell of {file} is an image's path. Give it a column of paths with their "
            "extensions, such as images/0001.jpg, and a column `label`."
        )
    width = max(len(cells) for _, cells in lines[first:])
    # The widest row above the data is the header. Others are titles, units or comments.
    above = [[re.sub(r"[\W_]", "", cell.lower()) for cell in cells] for _, cells in lines[:first]]
    header = max(above, key=lambda cells: sum(map(bool, cells)), default=[])
    width = max(width, len(header))
    return header, [(n, cells + [""] * (width - len(cells))) for n, cells in lines[first:]]


def _split(text: str, separator: str) -> list[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [(number, cells) for number, cells in lines if any(cells)]


def _fit(lines: list[Line]) -> tuple[int, int]:
    """The right separator gives rows that hold an image's path and something else."""
    with_path = [cells for _, cells in lines if any(map(IMAGE.search, cells))]
    return sum(len(cells) > 1 for cells in with_path), len(with_path)


def _path_column(file: Entry, line: Line) -> int:
    number, cells = line
    columns = [column for column, cell in enumerate(cells) if IMAGE.search(cell)]
    if len({cells[column].replace("\\", "/").rpartition("/")[2] for column in columns}) > 1:
        raise DataError(f"{file}, line {number}: several images. Keep one column of paths.")
    return max(columns, key=lambda column: len(cells[column]))


def _label_column(
    file: Entry, header: list[str], lines: list[Line], taken: set[int | None]
) -> int | None:
    named = next((name for name in LABEL_HEADERS if name in header), None)
    if named and header.count(named) == 1:
        return header.index(named)
    filled = {column for _, cells in lines for column, cell in enumerate(cells) if cell}
    numbering = {column for column, name in enumerate(header) if name in ROW_NUMBER_HEADERS}
    # Under such a header, values that repeat are not row numbers.
    numbering = {c for c in numbering if len({cells[c] for _, cells in lines}) == len(lines)}
    columns = sorted(filled - taken - numbering)
    if len(columns) > 1:
        raise DataError(
            f"{file}: cannot tell which of the columns {listing(c + 1 for c in columns)} holds "
            "the labels. Give that one, and no other, the header `label`."
        )
    return columns[0] if columns else None


def _class_name(cell: str) -> str:
    """A spreadsheet may write the class 3 as 3.0."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", unicodedata.normalize("NFC", cell))
