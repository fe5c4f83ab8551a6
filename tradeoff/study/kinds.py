"""The kinds of step in a study. Each is a folder of this package.

Its `plan.py` lists its specs in `SPECS`, and may have `after_encoder(encoder, study)`, which yields
the steps that follow an encoder. Its `report.py`, if it has one, has `sections(evidence)`.
"""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any

KINDS = ["probe", "search", "nearest", "finetune", "features", "pretrain"]
"""In the order of their sections in the report."""


def from_each(module: str, name: str) -> Iterator[Any]:
    """Yields the object of that name from each kind of step that has it in that module."""
    for path in (f"{__package__}.{kind}.{module}" for kind in KINDS):
        if find_spec(path) and (found := getattr(import_module(path), name, None)):
            yield found
