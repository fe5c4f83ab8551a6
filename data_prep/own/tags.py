"""Reads labels as tags: from a column of 0 and 1 for each, or from cells that list them."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from statistics import median

import numpy as np

from data_prep.errors import DataError
from data_prep.job import Job, counted, listing
from data_prep.label_kinds import BETWEEN, NO_TAGS, NOT_KNOWN, TagLabels
from data_prep.own.cells import Cells, Labels, is_not_known
from data_prep.own.labels import MARKS
from data_prep.own.spellings import class_meant

SEPARATORS = "|;,"
SAYS_NO_TAGS = re.compile(r"\(?none\)?|no[\W_]?tags?|\[\s*\]", re.IGNORECASE)
YES_OR_NO = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}


def tag_value(job: Job, cell: str) -> float | None:
    """1, 0, or NaN for not known. None if the cell is none of these."""
    if not cell or is_not_known(job, cell):
        return np.nan
    if re.fullmatch(r"[01]([.,]0+)?([eE]\+0+)?", cell):
        return float(cell[0])
    return YES_OR_NO.get(cell.lower())


def read_tag_columns(job: Job, columns: Sequence[Cells]) -> Labels:
    """A tag of the set that has no column here is not known."""
    headers = [_checked(cells.header, "A column") for cells in columns]
    kind = TagLabels(job.kind.names if job.kind and job.kind.names else tuple(headers))
    headers = [class_meant(header, kind.names, "Among the columns") for header in headers]
    if len(set(headers)) < len(headers) or not set(headers) <= set(kind.names):
        raise DataError(
            f"The columns {listing(headers, 12)} must be different tags of "
            f"{listing(dict.fromkeys(kind.names), 12)}."
        )
    values = np.full((len(columns[0].texts), len(kind.names)), np.nan)
    for header, cells in zip(headers, columns, strict=True):
        value_of = {text: tag_value(job, text) for text in set(cells.texts)}
        for row in (row for row, text in enumerate(cells.texts) if value_of[text] is None):
            raise DataError(
                f"{cells.where(row)}: the tag `{header}` is `{cells.texts[row]}`. Write 1 or 0, or "
                "leave the cell empty if it is not known."
            )
        values[:, kind.names.index(header)] = [value_of[text] for text in cells.texts]
    if not job.kind and (values == 1).any() and not (values == 0).any():
        raise DataError(
            f"The columns {listing(headers)} have no 0, and an empty cell means not known. Write 0 "
            "where an image does not have a tag."
        )
    return Labels(kind.texts(values), f"tags in the columns {listing(headers, 12)}", kind)


def lists_tags(job: Job, cells: Cells) -> bool:
    """Whether cells plainly list several tags. Raises DataError where they may be classes too."""
    texts = {text for text in cells.texts if text and not is_not_known(job, text)}
    texts = {text for text in texts if not text.startswith("\0")}  # Disputed by annotators.
    separator = _separator(job, cells)
    lists = {text: tags for text in texts if len(tags := _split(text, separator)) > 1}
    of_others = [text for text, tags in lists.items() if set(tags) <= texts]
    is_plain = any(text[0] == "[" or BETWEEN in text for text in lists) or bool(
        (lists and cells.header.lower() == "tags")
        or (of_others and (separator or cells.header.lower() == "labels"))
    )
    # In a long list of names, such as birds, one may be made of two others by chance.
    may_be = len(of_others) > len(lists) / 2 or (lists and separator == ";")
    is_unsettled = "" in cells.texts and _empty_means(job, cells) == NO_TAGS
    if is_unsettled if is_plain else may_be:
        empty = ", with which an empty cell means no tags" * is_unsettled
        raise DataError(
            f"`{min(of_others or lists)}` in `{cells.header}` looks like several tags. If it is, "
            f"pass --label-kind tags{empty}. If it is one class, pass --label-kind classes."
        )
    return is_plain


def read_tag_lists(job: Job, cells: Cells, origin: str) -> Labels:
    separator, names = _separator(job, cells), job.kind.names if job.kind else ()
    job.between_tags = separator
    empty = _empty_means(job, cells)
    spellings: dict[str, str] = {}

    def name(tag: str, where: str) -> str:
        bare = class_meant(_checked(tag.removeprefix(NOT_KNOWN), where), names, where)
        if (other := spellings.setdefault(bare.casefold(), bare)) != bare and len(bare) > 1:
            raise DataError(f"{where}: the tag `{bare}` is also `{other}`. Spell each one way.")
        return NOT_KNOWN * tag.startswith(NOT_KNOWN) + bare

    def label(text: str) -> str:
        if not text:
            return empty
        if is_not_known(job, text):
            return ""
        if SAYS_NO_TAGS.fullmatch(text) or MARKS.fullmatch(text):
            return NO_TAGS
        tags = [text] if text in names else _split(text, separator)
        where = cells.where(first_row[text])
        return BETWEEN.join(sorted({name(tag, where) for tag in tags})) or NO_TAGS

    first_row = {text: row for row, text in reversed(list(enumerate(cells.texts)))}
    values = list(map(cache(label), cells.texts))
    if empty and (count := cells.texts.count("")):
        job.notes.append(
            f"{counted(count, 'empty cell')} in `{cells.header}` were read as images with no tags. "
            "If those images are not labelled yet, pass --no-label ''."
        )
    counts = Counter(
        tag for value in values for tag in value.split(BETWEEN) if tag not in ("", NO_TAGS)
    )
    strays = [f"`{tag}`" for tag, count in counts.items() if count == 1 and tag not in names]
    if strays and median(counts.values()) >= 3:
        job.notes.append(
            f"Only one image has each of the tags {listing(strays)}. Check the spelling."
        )
    between = f"`{separator}`" if separator else "spaces"
    return Labels(values, f"tags between {between} in {origin}", job.kind or TagLabels())


def _empty_means(job: Job, cells: Cells) -> str:
    """An empty cell means no tags, unless the user or the other cells say otherwise."""
    is_unlabeled = job.empty_is_unlabeled or "" in job.options.no_label or not any(cells.texts)
    return "" if is_unlabeled or any(map(SAYS_NO_TAGS.fullmatch, set(cells.texts))) else NO_TAGS


def _separator(job: Job, cells: Cells) -> str:
    """The first of SEPARATORS that is in use. Empty for spaces."""
    texts = "".join(text for text in set(cells.texts) if not text.startswith("["))
    if own := next((mark for mark in SEPARATORS if mark in texts), ""):
        return own
    has_json = any(text.startswith("[") for text in cells.texts)  # A list of one is its tag alone.
    return job.between_tags or BETWEEN * has_json


def _split(text: str, separator: str) -> list[str]:
    if text.startswith("[") and text.endswith("]"):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            if all(isinstance(tag, str | int) for tag in ast.literal_eval(text)):
                return [str(tag).strip() for tag in ast.literal_eval(text)]
        return [text]
    return [tag.strip() for tag in text.split(separator or None) if tag.strip()]


def _checked(tag: str, where: str) -> str:
    """The tag with plain spaces, unless it cannot be one."""
    tag = " ".join(tag.rstrip("\0").split())
    if not tag or BETWEEN in tag or tag[0] in f"{NOT_KNOWN}[{{\0" or SAYS_NO_TAGS.fullmatch(tag):
        raise DataError(
            f"{where}: {tag[:60]!r} cannot be a tag. Give it a plain name, which is not `none`, "
            f"has no `{BETWEEN}`, and does not start with `{NOT_KNOWN}` or a bracket."
        )
    return unicodedata.normalize("NFC", tag)
