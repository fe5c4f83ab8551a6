"""Reads a column of labels as a number, with a point or a comma for its decimals."""

import math
import re

from data_prep.errors import DataError
from data_prep.job import Job, counted, listing
from data_prep.label_kinds import NumberLabels
from data_prep.own.cells import Cells, Labels, is_not_known
from data_prep.own.labels import DOUBTFUL, MARKS

NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
CODES_FOR_A_GAP = -1, -9, -99, -999, -9999
MOST_GRADES = 10
"""So few values may as well be the names of classes."""


def is_a_number(job: Job, cells: Cells) -> bool:
    """Whether the labels are plainly measurements. Whole numbers stay classes.

    Raises DataError where they may be either.
    """
    known = _known(job, cells)
    numeric = {text for text in known.values() if NUMERIC.fullmatch(text)}
    fractions = {text for text in numeric if re.search(r"[.,]\d*[1-9]|[eE]-", text)}
    fractions = {text for text in fractions if not _is_whole(text)}
    distinct = set(known.values())
    if not fractions or len(numeric) < (0.8 if len(numeric) > MOST_GRADES else 1) * len(distinct):
        return False
    if all(map(_may_list_tags, fractions)):
        raise DataError(
            f"Labels such as `{min(fractions)}` in `{cells.header}` may be numbers with a decimal "
            "comma, or lists of tags. Pass --label-kind number, tags or classes."
        )
    if len(numeric) <= MOST_GRADES:
        raise DataError(
            f"The labels {listing(sorted(numeric))} in `{cells.header}` may be a number, or "
            "the names of classes. Pass --label-kind number or --label-kind classes."
        )
    return True


def read_number(job: Job, cells: Cells, origin: str) -> Labels:
    known = _known(job, cells)
    mark = _decimal_mark(cells, known)
    values = {row: _value(text, mark, cells.where(row)) for row, text in known.items()}
    negative = {value for value in values.values() if value < 0}
    if len(negative) == 1 and min(negative) in CODES_FOR_A_GAP and not job.options.no_label:
        row = min(values, key=values.__getitem__)
        raise DataError(
            f"{cells.where(row)}: {known[row]} is the only negative value, and may mean no label. "
            f"If it does, pass --no-label={known[row]}. If it is a measurement, pass --no-label ''."
        )
    texts = [repr(values[row] + 0.0) if row in values else "" for row in range(len(cells.texts))]
    origin = f"a number{' with a decimal comma' * (mark == ',')} in {origin}"
    return Labels(texts, origin, job.kind or NumberLabels((cells.header,)))


def caution_on_whole_numbers(job: Job, classes: tuple[str, ...]) -> None:
    """Many whole numbers that do not count up from 0 or 1, such as ages, are rarely classes."""
    if len(classes) > 2 * MOST_GRADES and all(re.fullmatch(r"-?\d+", name) for name in classes):
        low, high = min(map(int, classes)), max(map(int, classes))
        if not job.options.label_kind and (low > 1 or high - low >= len(classes)):
            job.notes.append(
                f"The labels are {counted(len(classes), 'whole number')} from {low} to {high}, and "
                "each was taken as a class. If they are measurements, pass --label-kind number."
            )


def _known(job: Job, cells: Cells) -> dict[int, str]:
    """By row, the cells that hold something, with a plain minus and no spaces among the digits."""

    def tidy(text: str) -> str:
        return re.sub(
            r"(?<=\d)[\s'\u2019](?=\d{3}\b)", "", re.sub(r"^'?[-\u2212\u2013]", "-", text)
        )

    gaps = {
        text
        for text in set(cells.texts)
        if not text or is_not_known(job, text) or MARKS.fullmatch(text) or text.lower() in DOUBTFUL
    }
    return {row: tidy(text) for row, text in enumerate(cells.texts) if text not in gaps}


def _is_whole(text: str) -> bool:
    """NumPy writes 12 as 1.2e+01."""
    return bool(re.fullmatch(r"-?\d\.\d+[eE]\+\d+", text)) and float(text).is_integer()


def _may_list_tags(text: str) -> bool:
    """Whether it is whole numbers in rising order, between commas."""
    if not re.fullmatch(r"(0|[1-9]\d*)(,[1-9]\d*)+", text):
        return False
    numbers = [int(part) for part in text.split(",")]
    return numbers == sorted(set(numbers))


def _decimal_mark(cells: Cells, known: dict[int, str]) -> str:
    """The mark of the first cell that leaves no doubt. Only the likes of 1,234 leave some."""
    marked = {row: x for row, x in known.items() if NUMERIC.fullmatch(x) and re.search("[.,]", x)}
    for text in marked.values():
        if not MAY_BE_THOUSANDS.fullmatch(text):
            last = re.findall("[.,]", text)[-1]
            return last if text.count(last) == 1 else ".,".replace(last, "")
    has_hundreds = any(re.fullmatch(r"-?\d{2,3}", text) for text in known.values())
    for row, text in marked.items():
        if "," in text or has_hundreds:
            raise DataError(
                f"{cells.where(row)}: `{text}` may have a mark for thousands or for decimals. Save "
                "the column with no mark for thousands, and with a point for decimals."
            )
    return "."


def _value(text: str, mark: str, where: str) -> float:
    thousands = ".,".replace(mark, "")
    whole = rf"[1-9]\d{{0,2}}(\{thousands}\d{{3}})+|\d*"
    fits = NUMERIC.fullmatch(text) and re.fullmatch(rf"[-+]?({whole})(\{mark}\d*)?([eE].*)?", text)
    if fits and math.isfinite(value := float(text.replace(thousands, "").replace(mark, "."))):
        return value
    raise DataError(
        f"{where}: `{text}` is not a plain number such as 12{mark}5. Correct it, or pass "
        "--no-label with it if it means no label. If the labels are classes, pass --label-kind "
        "classes."
    )
