"""Images with splits and class names to a data set, with one numbering for all splits."""

from collections.abc import Sequence

import numpy as np

from data_prep.catalog import KNOWN
from data_prep.class_names import CLASSES, in_order, official_labels
from data_prep.decoding.collect import Decoder, collect_splits
from data_prep.decoding.files import decode_files
from data_prep.errors import DataError
from data_prep.job import Job, RawSet, Samples, check_num_classes, counted, listing
from data_prep.own.groups import number_groups
from data_prep.own.items import Item, name_unused
from data_prep.own.labels import caution_on_classes, clear_blanks
from data_prep.own.left_out import EXCLUDED, is_excluded
from data_prep.own.numbers import caution_on_whole_numbers
from data_prep.splits.names import HELD_OUT, UNLABELED

Splits = dict[str, list[Item]]


def read_items(
    job: Job,
    source: object,
    items: Sequence[Item],
    declared: tuple[str, ...] = (),
    decode: Decoder = decode_files,
) -> RawSet:
    """`declared` are the classes in order, where the files state them."""
    _leave_out([x for x in items if job.options.exclude and is_excluded(job, x.file)], EXCLUDED)
    if unmatched := [glob for glob in job.options.exclude if glob not in job.excluded_by]:
        raise DataError(
            f"--exclude `{unmatched[0]}` matches nothing in {source}. Give a name, a path inside "
            "it, or a pattern in quotes, such as '*_thumb.jpg'."
        )
    declared = tuple(name for name in declared if not UNLABELED.fullmatch(name))
    splits = _choose_splits(job, source, [item for item in items if not item.unused], declared)
    if job.model:
        splits = _to_score(job, source, splits)
    else:
        splits = _joined_on_request(job, splits, declared)
    name_unused(job, items)
    names = _classes(splits["train"], declared)
    if job.kind:
        names = in_order({item.label for some in splits.values() for item in some} - {""})
    elif not job.model:
        check_num_classes(source, len(names))
        caution_on_classes(job, names)
        caution_on_whole_numbers(job, names)
    official = official_labels(job.name, names) if names else None
    label_of = {"": -1} | dict(zip(names, official or range(len(names)), strict=True))
    named = [item.group for some in splits.values() for item in some if item.group]
    if not job.options.group_by and job.name not in KNOWN and len(set(named)) == len(named):
        job.summary.pop("Groups", None)  # No patient has two images.
        for item in items:
            item.group = ""
    groups = number_groups(job, {s: [item.group for item in some] for s, some in splits.items()})
    decoded = collect_splits(job, {s: [x.file for x in some] for s, some in splits.items()}, decode)
    samples = {}
    for split, kept in decoded.items():
        some = [splits[split][position] for position in kept.labels]
        paths = None if job.name in KNOWN else np.array([job.path_of(x.file) for x in some], object)
        labels = np.array([label_of[item.label] for item in some])
        samples[split] = Samples(
            kept.images, labels, groups[split][kept.labels] if groups else None, paths
        )
    classes = CLASSES[job.name] if official else names
    return RawSet(classes, samples["train"], samples.get("test"), samples.get("unlabeled"))


def _classes(train: list[Item], declared: tuple[str, ...]) -> tuple[str, ...]:
    found = {item.label for item in train} - {""}
    return declared if found and found <= set(declared) else in_order(found)


def _choose_splits(
    job: Job, source: object, items: list[Item], declared: tuple[str, ...]
) -> Splits:
    """`train`, which may be empty, `unlabeled` and `test`. Marks the other items as unused."""
    splits: Splits = {"train": [], "unlabeled": [], "test": [], "val": []}
    for item in items:
        if job.options.unlabeled or item.split == "unlabeled":
            item.label = ""
        splits[item.split or "train"].append(item)
    clear_blanks(job, items, declared)
    train, held_out = splits["train"], [name for name in HELD_OUT if splits[name]]
    if not (train or splits["unlabeled"]):
        if len(held_out) != 1:
            raise DataError(f"{source} has no training images. Give some the split `train`.")
        job.say("Splits", f"the files have only `{held_out[0]}`, so it is used for training")
        train = splits[held_out.pop()]
    chosen = {"train": [item for item in train if item.label], "test": []}
    for name in held_out:
        why = f"{name} has no labels" if chosen["train"] else "held out for testing"
        _leave_out([item for item in splits[name] if not item.label], why)
        labelled = [item for item in splits[name] if item.label]
        if chosen["test"]:
            _leave_out(labelled, "there is a test split, and validation is drawn from train")
        elif labelled:
            chosen["test"] = labelled
            if name != "test":
                job.say("Splits", f"`{name}` is used as the test split")
    if (lacking := [item for item in train if not item.label]) and chosen["train"]:
        job.say(
            "Labels", f"none for {counted(len(lacking), 'image')}, to be used only in pre-training"
        )
    return chosen | {"unlabeled": lacking + splits["unlabeled"]}


def _to_score(job: Job, source: object, splits: Splits) -> Splits:
    """The test split, or else all the labelled images, under the name `train`."""
    train, test = splits["train"], splits["test"]
    if not (train or test):
        raise DataError(
            f"{source} has no labels to score by. Give a folder that holds a folder for each "
            "class, or a table of labels beside the images. For a single class, use a table."
        )
    if train and test:
        job.notes.append(
            f"Only the test part is scored, and not the {counted(len(train), 'training image')}."
        )
    elif lacking := len(splits["unlabeled"]):
        job.notes.append(f"Not scored: {counted(lacking, 'image')} without a label.")
    return {"train": test or train}


def _joined_on_request(job: Job, splits: Splits, declared: tuple[str, ...]) -> Splits:
    """A test split that does not fit train stops the command, or with --test-share joins train."""
    train, test = splits["train"], splits["test"]
    shared = ({item.group for item in train} & {item.group for item in test}) - {""}
    problem = ""
    if not job.kind and (strangers := _spelled_as_in_train(test, _classes(train, declared))):
        names = listing(f"`{name}`" for name in dict.fromkeys(item.label for item in strangers))
        problem = f"The training images lack the classes {names} of test images such as "
        problem, remedy = f"{problem}{strangers[0].file}", "pass --unlabeled to read no labels"
        remedy = f"spell them as train does, or {remedy}" if train else remedy
    elif shared:
        problem = (
            f"{len(shared):,} groups have images in both train and test, as `{min(shared)}` has"
        )
        remedy = "move each group to one side. If the groups are wrong, pass --group-by none"
    if problem and job.options.test_share is None:
        raise DataError(
            f"{problem}, so test scores would be wrong. Pass --test-share 0.2 to join the two and "
            f"draw the test split anew, or {remedy}."
        )
    if problem:
        job.notes.append(f"{problem}, so train and test were joined.")
        splits |= {"train": train + test, "test": []}
    if not splits["train"]:
        return {"train": splits["unlabeled"]}
    return {name: some for name, some in splits.items() if some}


def _spelled_as_in_train(test: list[Item], classes: tuple[str, ...]) -> list[Item]:
    """Mends the letter case of labels, where that names one class. Returns the items of none."""
    alike: dict[str, list[str]] = {}
    for name in classes:
        alike.setdefault(name.casefold(), []).append(name)
    for item in test:
        if len(names := alike.get(item.label.casefold(), [])) == 1:
            item.label = names[0]
    known = set(classes)
    return [item for item in test if item.label not in known]


def _leave_out(items: list[Item], reason: str) -> None:
    for item in items:
        item.unused = reason
