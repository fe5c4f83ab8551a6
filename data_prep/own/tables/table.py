"""Rows about images, from any kind of file, with every cell as text."""

import json
import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from data_prep.tree import Entry

USUAL_HEADERS = ("label", "labels", "class", "classname", "classid", "category", "target", "y")
LABEL_HEADERS = (*USUAL_HEADERS, "cls", "labelname", "labelid", "classlabel", "categoryid")
"""In order of preference."""
SPLIT_HEADERS = ("split", "set", "subset", "partition")
WHOLE_NUMBER = re.compile(r"^(-?\d+)[.,](?:0{1,2}|0{4,})$|^-?\d(\.\d+)?[eE]\+0\d$")
"""1.000 may be a thousand."""


@dataclass(frozen=True)
class Table:
    name: str
    """For messages."""
    header: list[str]
    """As written. Empty when there is none."""
    columns: list[list[str]]
    lines: Sequence[int]
    """Where each row stands in the file."""
    unit: str = "line"
    files: list[Entry] | None = None
    """Each row's image, where the rows do not name it."""
    classes: tuple[str, ...] = ()
    """In order, where the file declares them."""

    @classmethod
    def of_records(
        cls, name: str, records: Iterable[tuple[int, Mapping[str, object]]], unit: str = "line"
    ) -> "Table":
        """From numbered dicts, which need not all have the same keys."""
        columns: dict[str, list[str]] = {}
        lines: list[int] = []
        for number, record in records:
            for key in record:
                if key not in columns:
                    columns[key] = [""] * len(lines)
            for key, cells in columns.items():
                cells.append(as_text(record.get(key)))
            lines.append(number)
        return cls(name, list(columns), list(columns.values()), lines, unit)

    @property
    def keys(self) -> list[str]:
        """Each column's header without case or punctuation, or else empty."""
        return [*map(header_key, self.header), *[""] * (len(self.columns) - len(self.header))]

    def find(self, wanted: str) -> int | None:
        """A column by its header, or by its number where there are no headers."""
        if wanted in self.header:
            return self.header.index(wanted)
        if header_key(wanted) and header_key(wanted) in self.keys:
            return self.keys.index(header_key(wanted))
        if wanted.isdecimal() and not self.header and 1 <= int(wanted) <= len(self.columns):
            return int(wanted) - 1
        return None

    def names(self, column: int) -> list[str]:
        """The cells as names. One with a no-break space or wide digits joins its ordinary twin."""
        name_of = {cell: plain(cell) for cell in set(self.columns[column])}
        names = set(name_of.values())
        for cell, name in name_of.items():
            if (twin := unicodedata.normalize("NFKC", name)) in names:
                name_of[cell] = twin
        return [name_of[cell] for cell in self.columns[column]]

    def title(self, column: int) -> str:
        return f"`{self.header[column]}`" if self.keys[column] else str(column + 1)

    def where(self, row: int) -> str:
        if self.unit == "sidecar" and self.files:
            return f"The sidecar of {self.files[row]}"
        return f"{self.name}, {self.unit} {self.lines[row]}"


def header_key(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", text.lower()))


def as_text(value: object) -> str:
    """A list of one stands for its item. Equal cells share their memory."""
    if isinstance(value, list) and len(value) <= 1:
        return as_text(value[0]) if value else ""
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    return sys.intern(str(value).strip())


def plain(cell: str) -> str:
    """A spreadsheet may write 3 as 3.0, and a Mac may write an accent apart from its letter."""
    cell = re.sub(r"^[\u2212\u2013](?=\d)", "-", unicodedata.normalize("NFC", cell))
    return sys.intern(WHOLE_NUMBER.sub(_digits, cell))


def _digits(number: re.Match[str]) -> str:
    return number[1] or (f"{value:.0f}" if (value := float(number[0])).is_integer() else number[0])
