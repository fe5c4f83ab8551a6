"""An image with what is known of it, and the naming of those that go unused."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from data_prep.job import Job, counted, listing
from data_prep.tree import Entry


@dataclass(slots=True)
class Item:
    """Whatever is not known is empty."""

    file: Entry
    split: str = ""
    label: str = ""
    group: str = ""
    unused: str = ""
    """Why it is left out, as the end of a sentence."""


def name_unused(job: Job, items: Sequence[Item]) -> None:
    """One note for each reason. A folder of which nothing is used stands for its files."""
    homes = {item.file.home.shown for item in items if not item.unused}
    used = {folder for home in homes for folder in _folders_down_to(home)}
    by_reason: dict[str, list[str]] = {}
    for item in (item for item in items if item.unused):
        folders = _folders_down_to(item.file.home.shown)
        name = next((folder for folder in folders if folder not in used), item.file.shown)
        by_reason.setdefault(item.unused, []).append(name)
    for reason, names in by_reason.items():
        shown = listing(dict.fromkeys(names)).encode(errors="replace").decode()
        job.notes.append(f"Not used: {shown} ({counted(len(names), 'image')}): {reason}.")


def _folders_down_to(folder: str) -> Iterator[str]:
    parts = folder.split("/")
    return ("/".join(parts[:end]) for end in range(2, len(parts) + 1))
