"""Which class a label in a later table means, after a spreadsheet has rewritten it."""

import re
from collections.abc import Sequence
from decimal import Decimal

from data_prep.errors import DataError
from data_prep.job import listing

DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?%?")
_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[^\W\d]*\.?"
READ_AS_DATE = re.compile(
    rf"\d+([-/.:]\d+){{1,2}}|\d+\W*{_MONTH}(\W*\d+)?|{_MONTH}\W*\d+", re.IGNORECASE
)
"""What a spreadsheet takes for a date or a time, such as `1-2`, `3/4` and `MARCH1`."""
WRITTEN_AS_DATE = re.compile(
    rf"\d+\W+{_MONTH}(\W+\d+)?|{_MONTH}\W+\d+|\d+([-/.])\d+[-/.]\d+( .*)?|\d+:\d\d:\d\d.*|4\d{{4}}",
    re.IGNORECASE,
)
"""How it then saves one: `02-Jan`, `1/2/2027`, or the days since 1900."""


def class_meant(label: str, classes: Sequence[str], where: str) -> str:
    """The class that differs only in case or in how a number is written, or else the label.

    Raises DataError where it may be several classes, or is a date that was once a class's name.
    """
    if not label or label in classes:
        return label
    alike = [name for name in classes if _meaning(name) == _meaning(label)]
    if len(alike) == 1:
        return alike[0]
    if not alike and WRITTEN_AS_DATE.fullmatch(label):
        at_risk = (name for name in classes if READ_AS_DATE.fullmatch(name))
        alike = [name for name in at_risk if _shape(name) != _shape(label)]
    if alike:
        raise DataError(
            f"{where}: `{label}` is no class, and a spreadsheet may have made it of one of "
            f"{listing(f'`{name}`' for name in alike)}. Format the column as text, and type those "
            "labels again."
        )
    return label


def _meaning(name: str) -> str | Decimal:
    """A number's value. Single letters are classes in both cases, in a set of characters."""
    if DECIMAL.fullmatch(name):
        return Decimal(name.replace(",", ".").rstrip("%")) / (100 if name.endswith("%") else 1)
    return name.casefold() if len(name) > 1 else name


def _shape(name: str) -> str:
    """`12-Jan` and `3-Feb` have the same."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", name))
