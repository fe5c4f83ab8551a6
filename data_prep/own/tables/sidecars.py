"""A label beside each image, as WebDataset has it: `7.jpg` with `7.cls` or `7.json`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from data_prep.errors import DataError
from data_prep.job import Job, listing, parsing
from data_prep.own.tables.records import load_json
from data_prep.own.tables.table import LABEL_HEADERS, SPLIT_HEADERS, Table, header_key
from data_prep.tree import Entry

SUFFIXES = ("cls", "json", "txt", "label", "class", "xml")
"""A `.txt` is read only on request, as it is more often a caption or boxes. An `.xml` never is."""

Pair = tuple[Entry, tuple[Entry, ...]]


def find_sidecars(files: Sequence[Entry]) -> list[Pair]:
    """The images that have sidecars, each with its own."""
    wanted = sorted((f for f in files if f.is_image or f.suffix in SUFFIXES), key=lambda f: f.home)
    pairs = []
    for _, same_folder in groupby(wanted, key=lambda file: file.home):
        images: list[Entry] = []
        by_stem: dict[str, list[Entry]] = {}
        for file in same_folder:
            (images if file.is_image else by_stem.setdefault(file.stem, [])).append(file)
        for image in images if by_stem else ():
            # WebDataset's key ends at the first dot.
            stems = (image.stem, image.name, image.name.partition(".")[0])
            if found := next(filter(None, map(by_stem.get, stems)), None):
                pairs.append((image, tuple(found)))
    return pairs


def read_sidecars(job: Job, pairs: list[Pair]) -> Table | None:
    """One row an image, with only the keys that can matter: the others would fill the memory."""
    options = job.options
    asked = [header_key(name) for name in (options.label_column, *options.group_columns) if name]
    wanted = {*LABEL_HEADERS, *SPLIT_HEADERS, *asked}
    images: list[Entry] = []
    passed: dict[str, None] = {}

    def records() -> Iterator[tuple[int, dict[str, object]]]:
        for done, (image, sidecars) in enumerate(pairs):
            if done % 1024 == 0:
                job.progress("Reading sidecars", done, len(pairs))
            record = {key: value for file in sidecars for key, value in _fields(job, file).items()}
            if len(passed) < 20:
                passed.update(dict.fromkeys(record))
            if kept := {key: value for key, value in record.items() if header_key(key) in wanted}:
                images.append(image)
                yield 0, kept
        job.progress("Reading sidecars", len(pairs), len(pairs))

    table = Table.of_records("the sidecars", records(), unit="sidecar")
    if images:
        _check_one_image_each(images, pairs)
        return replace(table, files=images)
    if pairs and not options.unlabeled:
        keys = f" Their keys are {listing(passed, 10)}." if passed else ""
        job.notes.append(
            f"Not used: the sidecars of {len(pairs):,} images, such as {pairs[0][1][0]}.{keys} "
            "If they hold labels, pass --label-column with the key, or with `txt` for text files."
        )
    return None


def _fields(job: Job, file: Entry) -> dict[str, object]:
    if file.suffix == "json":
        content = load_json(file)
        if isinstance(content, dict):  # Beside `x`, `y` is a coordinate.
            return {
                key: value for key, value in content.items() if key != "y" or "x" not in content
            }
        is_boxes = isinstance(content, list) and any(isinstance(v, dict | list) for v in content)
        return {} if is_boxes else {"label": content}
    if file.suffix == "xml" or (file.suffix == "txt" and job.options.label_column != "txt"):
        return {}
    with parsing(file, "a label in UTF-8"), file.open() as stream:
        return {file.suffix: stream.read().decode("utf-8-sig")}


def _check_one_image_each(images: list[Entry], pairs: list[Pair]) -> None:
    """`7.jpg` and `7.mask.png` share `7.cls`, and only one of them is the picture."""
    for (first, sidecars), (second, others) in pairwise(pairs):
        if sidecars == others and first in images:
            raise DataError(
                f"{first} and {second} share the sidecar {sidecars[0].name}. Keep one image for "
                "each, or pass --unlabeled to keep them all."
            )
