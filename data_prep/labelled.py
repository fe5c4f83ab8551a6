"""Image files with class names to a data set, with one numbering for both splits."""

from collections.abc import Sequence

from data_prep.decoding import decode_files
from data_prep.errors import DataError
from data_prep.formats.folders import Labelled
from data_prep.job import Job, RawSet, Samples, check_num_classes
from data_prep.names import CLASSES, in_order, official_labels


def read_labelled(job: Job, source: object, train: Labelled, test: Labelled) -> RawSet:
    names = in_order({name for _, name in train})
    if names == ("",):
        return RawSet((), _decode(job, "train", train, [-1] * len(train)), None)
    check_num_classes(source, len(names))
    official = official_labels(job.name, names)
    classes = CLASSES[job.name] if official else names
    label_of = dict(zip(names, official or range(len(names)), strict=True))
    test_labels = _test_labels(test, label_of)
    return RawSet(
        classes,
        _decode(job, "train", train, [label_of[name] for _, name in train]),
        _decode(job, "test", test, test_labels) if test else None,
    )


def _test_labels(test: Labelled, label_of: dict[str, int]) -> list[int]:
    """A test class may differ from its train class in letter case, where that names only one."""
    alike: dict[str, list[int]] = {}
    for name, label in label_of.items():
        alike.setdefault(name.casefold(), []).append(label)
    labels = []
    for file, name in test:
        matches = [label_of[name]] if name in label_of else alike.get(name.casefold(), [])
        if len(matches) != 1:
            raise DataError(
                f"The test image {file} is of the class `{name}`, which the training images "
                "lack. Spell it as they do, or remove it."
            )
        labels += matches
    return labels


def _decode(job: Job, split: str, files: Labelled, labels: Sequence[int]) -> Samples:
    return decode_files(job, split, [file for file, _ in files], labels)
