"""Which kind of label a column holds: the one that was asked for, or the one that is plain."""

from data_prep.job import Job
from data_prep.label_kinds import CLASSES
from data_prep.own.cells import Cells, Labels
from data_prep.own.numbers import is_a_number, read_number
from data_prep.own.tags import lists_tags, read_tag_lists

READERS = {"number": (is_a_number, read_number), "tags": (lists_tags, read_tag_lists)}
"""For each kind: whether cells plainly hold it, and how they are read."""


def read_unless_classes(job: Job, cells: Cells, origin: str) -> Labels | None:
    """None if the cells are the names of classes."""
    for name, (is_plain, read) in READERS.items() if job.wanted_kind != CLASSES else ():
        if job.wanted_kind == name or (not job.wanted_kind and is_plain(job, cells)):
            return read(job, cells, origin)
    return None
