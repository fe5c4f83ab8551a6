"""Archives that are parts of one set, as WebDataset's are. Their names are never classes."""

import re
from collections import Counter
from dataclasses import replace

from data_prep.job import Job, listing
from data_prep.splits.names import SPLIT_OF, names_a_part, split_along, split_in
from data_prep.tree import Entry, Tree

CLASS_NAME = re.compile(r"n\d{8}|(class|label|digit)[\W_]?\d+", re.IGNORECASE)
"""ImageNet comes as one tar for each WordNet id."""


def merge_shards(job: Job, tree: Tree) -> Tree:
    """The tree as if the parts had been unpacked into one folder for each split."""
    shapes = Counter(map(_shape, {folder[-1] for folder in tree.packed}))
    shards = {
        folder: (split,) if split else ()
        for folder in tree.packed
        for split in [split_along(folder[-1:])]
        if len(tree.packed) > 1 and _is_part(job, folder[-1], shapes[_shape(folder[-1])])
    }
    if not shards:
        return tree
    job.say(
        "Layout", f"{len(shards):,} archives as parts of one set, not classes (see --labels-from)"
    )
    depths = sorted({len(folder) for folder in shards}, reverse=True)

    def moved(file: Entry) -> Entry:
        parts = file.parts
        for depth in depths:
            if depth < len(parts) and (folder := file.parts[:depth]) in shards:
                above = parts[: depth - 1]
                is_said = split_along(above[-1:]) in shards[folder]
                parts = (*above, *(() if is_said else shards[folder]), *parts[depth:])
        return replace(file, parts=parts)

    files = sorted(map(moved, tree.files), key=lambda file: file.parts)
    return Tree(tree.source, files, tree.packed - set(shards))


def caution_on_archives(job: Job, tree: Tree, classes: tuple[str, ...]) -> None:
    named = sorted({folder[-1] for folder in tree.packed} & set(classes))
    if named and not job.options.folder_level:
        job.notes.append(
            f"The archives' names were taken as the classes: {listing(named)}. If they are only "
            "parts of one set, pass --unlabeled."
        )


def _shape(name: str) -> str:
    """What is left of a name without its split and its counter: a number, or `_a` or `-ab`."""
    name = re.sub(r"(?<=[\W_])[a-z]{1,2}$", "0", name.lower())
    return re.sub(rf"\d+|{'|'.join(sorted(SPLIT_OF, reverse=True))}", "#", name)


def _is_part(job: Job, name: str, num_alike: int) -> bool:
    """`train-000` and `images_b` are parts, and `cat` and `train` are what they say."""
    if name.lower() in SPLIT_OF or CLASS_NAME.fullmatch(name):
        return False
    if split_in(name):
        return num_alike > 1 or any(character.isdigit() for character in name)
    return (num_alike > 1 or names_a_part(name)) and not job.options.folder_level
