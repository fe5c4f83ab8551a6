"""The files that are no images of the set: masks, and what --exclude names."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from os.path import abspath, commonprefix

import numpy as np

from data_prep.images.like_stored import spread
from data_prep.images.pixels import read_image
from data_prep.images.values import Scale, Seen
from data_prep.job import Job
from data_prep.tree import Entry

EXCLUDED, MASK = "named by --exclude", "masks of other images"
_WORD = r"(?:masks?|msk|seg|segmentations?|gt|ground[\W_]?truths?|labels?|annotations?|trimaps?)"
_GAP = r"(?:[ ._-]+|(?<=\d)|(?=\d))"
MASK_NAME = re.compile(rf"(.+?){_GAP}{_WORD}(?:[ _-]?\d+)?|{_WORD}{_GAP}(.+)", re.IGNORECASE)
IMAGE_WORD = re.compile(rf"{_GAP}(?:image|img)$|^(?:image|img){_GAP}", re.IGNORECASE)
"""`7_img` owns `7_mask`."""
MASK_FOLDER = re.compile(rf"(.*[\W_])?{_WORD}([\W_].*|class|object)?", re.IGNORECASE)
FEW_COLOURS = 8


def find_left_out(job: Job, files: Sequence[Entry]) -> dict[Entry, str]:
    """Why each is left out."""
    found = {file: EXCLUDED for file in files if job.options.exclude and is_excluded(job, file)}
    return found | dict.fromkeys(_masks([x for x in files if x.is_image and x not in found]), MASK)


def is_excluded(job: Job, file: Entry) -> bool:
    """A pattern may match the file's name, a folder's name, or any run of its path."""
    inside, whole = f"/{job.path_of(file)}/", f"{file}/"
    matching = {
        glob
        for glob in job.options.exclude
        if fnmatchcase(inside, f"*/{glob.removeprefix('./').strip('/')}/*")
        or ("/" in glob and fnmatchcase(whole, f"{abspath(glob)}/*"))  # noqa: PTH100
    }
    job.excluded_by |= matching
    return bool(matching)


def _masks(images: list[Entry]) -> list[Entry]:
    """A mask is named after its image. Away from it, it must also look like one."""
    homes = {file.home: file.parts[:-1] for file in images}
    # A folder around all the images says nothing.
    depth = len(commonprefix(list(homes.values())))  # noqa: RUF071
    mask_homes = {x for x, parts in homes.items() if any(map(MASK_FOLDER.fullmatch, parts[depth:]))}
    owner = {}
    for file in images:
        if match := MASK_NAME.fullmatch(file.stem):
            owner[file] = match[1] or match[2]
    others = {(x.home, x.stem) for x in images if x not in owner} if owner or mask_homes else set()
    others |= {(home, IMAGE_WORD.sub("", stem)) for home, stem in others}
    masks = [file for file, stem in owner.items() if (file.home, stem) in others]
    stems = {stem for home, stem in others if home not in mask_homes}
    apart: dict[object, list[Entry]] = {}
    for file in set(images) - set(masks) if stems else ():
        if (file in owner or file.home in mask_homes) and owner.get(file, file.stem) in stems:
            apart.setdefault(file.home, []).append(file)
    return masks + [
        file
        for some in sorted(map(sorted, apart.values()))
        if _are_flat(spread(some, 5))
        for file in some
    ]


def _are_flat(files: Sequence[Entry]) -> bool:
    """Whether a few colours make up nearly all of each, as they do not in photographs of masks."""
    shares = []
    for file in files:
        try:
            with file.open() as stream:
                image = read_image(stream, 256, Scale(), Seen())
        except Exception:  # Decoding will name it.
            return False
        counts = np.bincount(np.asarray(image.convert("L")).ravel())
        shares.append(np.sort(counts)[-FEW_COLOURS:].sum() / counts.sum())
    return min(shares) > 0.9
