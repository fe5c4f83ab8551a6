"""The one rule for which labels mean "no label", whatever holds them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from data_prep.errors import DataError
from data_prep.job import Job, counted, listing
from data_prep.own.items import Item
from data_prep.splits.names import HELD_OUT, UNLABELED

MISSING = re.compile(r"NA|NaN|nan|NAN|NaT|(?i:n/a|<na>|null|\(blank\)|\\n|#[a-z/0]+[!?]|#n/a)")
"""As programs and spreadsheets write a value that is not there."""
MARKS = re.compile(r"\?+|-+|[\u2013\u2014.]")
DOUBTFUL = (
    *("none", "unknown", "unk", "missing", "undefined", "na", "tbd", "todo"),
    *("unclassified", "uncategorized", "uncategorised", "unassigned", "untagged"),
)
"""Among names these may be classes, as in none, mild and severe."""
ACCOUNTING = ("(1)", "1-")
"""-1 in a spreadsheet's formats for money."""
CODE = re.compile(r"[A-Z]{1,4}")
NUMBER = re.compile(r"-?\d+")


def meaning_no_label(job: Job, labels: Collection[str], declared: Sequence[str] = ()) -> set[str]:
    """Which of a set's labels stand for none. `declared` are classes that its files state."""
    blanks = {label for label in labels if not label or UNLABELED.fullmatch(label)}
    labels = set(labels) - blanks
    if job.options.no_label:
        return blanks | labels & set(job.options.no_label)
    declared = job.model["classes"] if job.model else declared
    labels -= set(declared)
    blanks |= set(filter(MISSING.fullmatch, labels))
    marks = set(filter(MARKS.fullmatch, labels))
    doubtful = {label for label in labels if label.lower() in DOUBTFUL + ACCOUNTING}
    others = labels - blanks - marks - doubtful | set(declared)
    _refuse_unclear(labels, others)
    if not any(len(label) == 1 and not label.isalnum() for label in others):  # No set of symbols.
        blanks |= marks
    if others and all(map(NUMBER.fullmatch, others)):
        blanks |= doubtful
    elif all(label.islower() for label in others):  # Python's, and not a class among its like.
        blanks |= doubtful & {"None"}
    negative = [label for label in others if NUMBER.fullmatch(label) and label[0] == "-"]
    if len(negative) == 1 and others != {negative[0], negative[0][1:]}:  # -1 and 1 are two classes.
        blanks |= set(negative)
    return blanks


def _refuse_unclear(labels: set[str], others: set[str]) -> None:
    """Among codes such as EU and SA, `NA` may as well be one more."""
    if "NA" in labels and others and all(CODE.fullmatch(label) for label in others):
        raise DataError(
            f"Beside the labels {listing(sorted(others))}, `NA` may be a class or may mean no "
            "label. If it is a class, pass --no-label ''. If not, pass --no-label NA."
        )


def name_blanks(job: Job, counts: Counter[str], blanks: set[str]) -> None:
    """Says which labels were taken for none, and warns of those that may be classes."""
    if taken := sorted(blanks & set(counts) - {""}):
        job.say("Labels", f"{listing(f'`{label}`' for label in taken)} for no label")
    is_ternary = {int(label) for label in counts if NUMBER.fullmatch(label)} == {-1, 0, 1}
    for label in () if job.options.no_label else taken:
        if label.lower() in DOUBTFUL or (label == "-1" and is_ternary):
            job.notes.append(
                f"The label {label}, of {counted(counts[label], 'image')}, was taken for no label. "
                "If it is a class, pass --no-label ''."
            )


def clear_blanks(job: Job, items: Sequence[Item], declared: Sequence[str] = ()) -> None:
    """Takes the label off each image whose label means none."""
    if job.kind:  # Tags and numbers have lost theirs as they were read.
        return
    counts = Counter(item.label for item in items)
    blanks = meaning_no_label(job, counts, declared) - {""}
    held_out = {split: {x.label for x in items if x.split == split} for split in HELD_OUT}
    for item in items:  # A test split that is all -1 is hidden, even where -1 is a class.
        if item.label in blanks or (item.label == "-1" and held_out.get(item.split) == {"-1"}):
            item.label = ""
    name_blanks(job, counts, blanks)


def caution_on_classes(job: Job, classes: Sequence[str]) -> None:
    for name in (x for x in classes if x.lower() in DOUBTFUL and not job.options.no_label):
        job.notes.append(
            f"`{name}` was taken as a class. If it means no label, pass --no-label {name}."
        )
    known = set(classes)
    for name in classes if not (job.options.label_column or job.options.label_kind) else ():
        parts = re.split(r"\s*[|;,]\s*|\s+", name)
        if len(parts) > 1 and (set(parts) <= known or "|" in name):
            job.notes.append(
                f"`{name}` looks like several labels, and was taken as one class. If images have "
                "several labels each, pass --label-kind tags."
            )
            return
