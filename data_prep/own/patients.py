"""Groups that nobody asked for: the patients that DICOM files name, and what paths suggest."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from data_prep.errors import DataError
from data_prep.images.dicom import read_tags
from data_prep.job import Job
from data_prep.own.groups import group_in
from data_prep.own.items import Item

DICOM_SUFFIXES = ("dcm", "dicom", "ima")
NOBODY = re.compile(r"|0+|anon\w{0,6}|unknown|none|n/?a|[\W_]+", re.IGNORECASE)
"""What is left of an id in files that were anonymised."""
PATTERNS = {
    "([^/]+)/[^/]+$": "folder",
    r"(?i)(?:patient|pat|subject|subj|sub|case|participant)[\W_]?\d+": "case number",
    r"^(.*\d.*?)[\W_]+[A-Za-z]*\d+\.\w+$": "start of their name",
    r"^([^_]+)_": "start of their name",
}
"""Values of --group-by that may fit, each with what the images of a group then share."""
LEAST_GROUPS_A_CLASS, LEAST_PURITY = 2, 0.9


def group_by_tags(job: Job, items: Sequence[Item]) -> bool:
    """Groups DICOM files by patient, or by the tag that --group-by names. Returns whether it did.

    Where the patient's id is gone, the files of one study are still one patient's.
    """
    scans = [item for item in items if item.file.suffix in DICOM_SUFFIXES and not item.unused]
    if not scans or (job.options.group_by and not _is_tag(job.options.group_by)):
        return False
    names = [job.options.group_by] if job.options.group_by else ["PatientID", "StudyInstanceUID"]
    values = []
    for done, item in enumerate(scans, start=1):
        values.append(_tags_of(item, names))
        job.progress("Reading DICOM tags", done, len(scans))
    # One id for all the files stands for nobody too.
    usable = [name for name in names if len({x[name] for x in values} - {""}) > 1]
    for item, own in zip(scans, values, strict=True):
        item.group = next((f"{name} {own[name]}" for name in usable if own[name]), "")
    if used := [x for x in usable if any(item.group.startswith(f"{x} ") for item in scans)]:
        job.say("Groups", f"by the DICOM tag {' or '.join(used)} (see --group-by)")
    elif job.options.group_by:
        raise DataError(f"--group-by {names[0]}: the files do not differ in that DICOM tag.")
    return bool(used)


def suggest_groups(job: Job, items: Sequence[Item]) -> None:
    """Warns where the folders or names of labelled images fall into many groups of a few."""
    labelled = [item for item in items if item.label and not item.unused]
    num_classes = len({item.label for item in labelled})
    has_test = any(item.split in ("test", "val") for item in labelled)
    for text, shared in PATTERNS.items() if labelled else ():
        pattern, members = re.compile(text), dict[str | None, list[Item]]()
        for item in labelled:
            members.setdefault(group_in(pattern, item), []).append(item)
        groups = list(members.values())
        if (
            None in members
            or not LEAST_GROUPS_A_CLASS * num_classes <= len(groups) <= len(labelled) / 2
        ):
            continue
        of_one_class = sum(len({item.label for item in group}) == 1 for group in groups)
        if shared.startswith("start") and of_one_class < LEAST_PURITY * len(groups):
            continue
        if not has_test or any(len({item.split for item in group}) > 1 for group in groups):
            first, second, *_ = (job.path_of(item.file) for item in max(groups, key=len))
            job.notes.append(
                f"The labelled images fall into {len(groups):,} groups that share their {shared}, "
                f"such as {first} and {second}. If a group shows one patient, object or scene, "
                "the scores will be too high, since it is both trained and tested on. Then pass "
                f"--group-by {shlex.quote(text)}. If not, --group-by none ends this warning."
            )
        return


def _is_tag(name: str) -> bool:
    with suppress(ImportError):
        from pydicom.datadict import tag_for_keyword

        return tag_for_keyword(name) is not None
    return False


def _tags_of(item: Item, names: list[str]) -> dict[str, str]:
    with suppress(Exception), item.file.open() as file:  # Decoding names a file that is damaged.
        tags = read_tags(file, names)
        texts = {name: str(tags.get(name) or "").strip() for name in names}
        return {name: "" if NOBODY.fullmatch(text) else text for name, text in texts.items()}
    return dict.fromkeys(names, "")
