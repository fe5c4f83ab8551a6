"""A column of labels as it was written, and the labels that were read from it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from data_prep.job import Job
from data_prep.label_kinds import LabelKind
from data_prep.own.labels import MISSING
from data_prep.splits.names import UNLABELED


@dataclass(frozen=True)
class Cells:
    texts: Sequence[str]
    header: str
    where: Callable[[int], str]
    """Names a row, for a message."""


@dataclass(frozen=True)
class Labels:
    values: list[str]
    origin: str
    kind: LabelKind | None = None
    """None for classes."""


def is_not_known(job: Job, cell: str) -> bool:
    """Whether a cell among tags or numbers says, in any of the usual ways, that it has no value."""
    usual = MISSING.fullmatch(cell) or UNLABELED.fullmatch(cell) or re.fullmatch(r"\?+", cell)
    return bool(usual) or cell in job.options.no_label
