"""Which images belong together: the frames of a track, a patient's scans, a scene's tiles."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from data_prep.errors import DataError
from data_prep.job import Job
from data_prep.own.items import Item


def group_in(pattern: re.Pattern[str], item: Item) -> str | None:
    """What the pattern's brackets match, or else all that it matches.

    It is searched for in the file's name or, if it has a slash, in the file's path.
    """
    match = pattern.search("/".join(item.file.parts) if "/" in pattern.pattern else item.file.name)
    return match and ("/".join(part or "" for part in match.groups()) or match[0])


def group_by_name(job: Job, items: Sequence[Item], text: str) -> None:
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise DataError(
            f"--group-by `{text}` is neither a column nor a regular expression ({error}). For "
            "the part of a name before its first underscore, write '^[^_]+'."
        ) from None
    for item in items:
        if (group := group_in(pattern, item)) is not None:
            item.group = group
        elif item.label and not item.unused:
            raise DataError(
                f"--group-by `{text}` is not a column of any table, and as a regular expression "
                f"it does not match {item.file.name}. Name a column, or a pattern such as '^[^_]+'."
            )
    job.say("Groups", f"by the pattern {text}")


def group_tracks(job: Job, items: Sequence[Item]) -> None:
    """GTSRB names a frame `<track>_<frame>`, and each class numbers its tracks from 0."""
    for split in ("train", "test", "val"):  # The official test images name no track.
        some = [item for item in items if item.split == split and not item.unused]
        tracks = [re.fullmatch(r"((?:\d{5}_){1,2})\d{5}", item.file.stem) for item in some]
        if all(tracks):
            for item, track in zip(some, filter(None, tracks), strict=True):
                item.group = f"{split}/{item.label}/{track[1]}"
            job.say("Groups", "by the tracks in the files' names")
        elif split == "train":
            job.notes.append(NO_TRACKS)
            return


NO_TRACKS = (
    "This copy does not say which frames show the same sign, so validation scores will be too "
    "high. The official files do."
)


def number_groups(job: Job, names: Mapping[str, Sequence[str]]) -> dict[str, np.ndarray]:
    """One numbering for all splits. An image without a group's name has -1."""
    numbers: dict[str, int] = {}
    groups = {
        split: np.array([numbers.setdefault(name, len(numbers)) if name else -1 for name in of])
        for split, of in names.items()
    }
    if not numbers:
        return {}
    job.say("Groups", f"{len(numbers):,} groups in all, of which none is divided by a split")
    for split in ("train", "test") if job.options.group_by else ():
        if lacking := sum(not name for name in names.get(split, ())):
            job.notes.append(
                f"--group-by gives no group for {lacking:,} {split} images, so each of them is "
                "taken to be unrelated to all others."
            )
    return groups
