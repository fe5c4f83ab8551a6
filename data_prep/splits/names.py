"""The words by which folders, files and columns name a split, or a part of one."""

import re

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")
"""In order of preference."""
UNLABELED_NAMES = ("unlabeled", "unlabelled", "unsup", "unsupervised")
UNLABELED = re.compile(
    r"(un|no[nt]|not[\W_]?yet|to[\W_]?be)[\W_]?(labell?ed|sorted|annotated)"
    r"|to[\W_]?(label|sort|annotate)|no[\W_]?(labels?|class)|unsup(ervised)?",
    re.IGNORECASE,
)
"""A folder or a label that says in words that there is no label."""

SPLIT_OF = {
    **dict.fromkeys(TRAIN_NAMES, "train"),
    **{name: "test" if name.startswith("test") else "val" for name in TEST_NAMES},
    **dict.fromkeys(UNLABELED_NAMES, "unlabeled"),
}
HELD_OUT = ("test", "val")
"""The first of these that has labels becomes the test split."""
PART_WORDS = {
    *("part", "shard", "chunk", "batch", "vol", "volume", "archive"),
    *("images", "imgs", "photos", "pictures", "data", "dataset", "files"),
}

_WORD = re.compile(rf"({'|'.join(SPLIT_OF)})(?:set|list|data|images|labels)?")


def words(name: str) -> list[str]:
    """`trainLabels_01.csv` has train, labels and csv."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_in(name: str) -> str:
    """The one split that a file's name speaks of, or `trainval`. Otherwise empty."""
    found = {SPLIT_OF[match[1]] for word in words(name) if (match := _WORD.fullmatch(word))}
    if found == {"train", "val"} or "trainval" in words(name):
        return "trainval"
    return found.pop() if len(found) == 1 else ""


def names_a_part(name: str) -> bool:
    """`batch2` and `photos_old` are no classes, whatever they hold."""
    return bool(PART_WORDS & set(words(name))) and name.lower() not in PART_WORDS


def split_along(parts: tuple[str, ...]) -> str:
    """The split in the innermost name of a path that has one."""
    return next(filter(None, map(split_in, reversed(parts))), "").replace("trainval", "train")
