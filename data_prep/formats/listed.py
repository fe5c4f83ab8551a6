"""The image files that tables list, sorted into train and test."""

import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePosixPath

from data_prep.errors import DataError
from data_prep.formats.folders import TEST_NAMES, TRAIN_NAMES, Labelled
from data_prep.formats.table import Row, read_rows
from data_prep.job import Job
from data_prep.tree import Entry, Tree


def list_rows(
    job: Job, tables: dict[str, Entry], nearby: Callable[[], Tree]
) -> tuple[Labelled, Labelled]:
    """`tables` are keyed by the split of their rows, unless a `split` column says otherwise.

    `nearby` is searched only for paths that do not lead from their table to a file.
    """
    locate = _locator(nearby)
    splits: dict[str, Labelled] = {}
    seen: dict[str, Row] = {}
    spellings: dict[str, Row] = {}
    for default, table in tables.items():
        rows = read_rows(table)
        has_split_column = any(row.split for row in rows)
        for row in rows:
            split = _split(row) if has_split_column else default
            file = locate(table, row)
            _check_once(row, seen.setdefault(file.path, row), spellings)
            splits.setdefault(split, []).append((file, row.label))
    if "train" not in splits:
        raise DataError(f"No row of {tables['train']} has the split `train`. Mark some so.")
    train = splits.pop("train")
    tests = [name for name in TEST_NAMES if name in splits and splits[name][0][1] and train[0][1]]
    test = splits.pop(tests[0]) if tests else []
    job.notes.extend(f"Not used: {len(rest):,} rows of {name}." for name, rest in splits.items())
    return train, test


def _split(row: Row) -> str:
    if row.split not in TRAIN_NAMES + TEST_NAMES:
        raise DataError(f"{row.where}: the split is `{row.split}`. Write train, val or test.")
    return "train" if row.split in TRAIN_NAMES else row.split


def _check_once(row: Row, first: Row, spellings: dict[str, Row]) -> None:
    if first is not row:
        raise DataError(f"{row.where}: {row.path} is also in {first.where}. List each image once.")
    alike = spellings.setdefault(row.label.casefold(), row)
    # Single letters are classes in both cases, in a set of characters.
    if alike.label != row.label and len(row.label) > 1:
        raise DataError(
            f"{row.where}: the label `{row.label}` is `{alike.label}` in {alike.where}. "
            "Spell each class one way."
        )


def _locator(nearby: Callable[[], Tree]) -> Callable[[Entry, Row], Entry]:
    @cache
    def by_name() -> dict[str, list[Entry]]:
        files: dict[str, list[Entry]] = {}
        for file in nearby().files:
            files.setdefault(file.name, []).append(file)
        return files

    def locate(table: Entry, row: Row) -> Entry:
        path = Path(table.path).parent / row.path
        parts = PurePosixPath(unicodedata.normalize("NFC", row.path)).parts
        direct = Entry(parts, str(path), str(Path(table.shown).parent / row.path))
        if path.is_file():
            return direct
        found = [f for f in by_name().get(parts[-1], []) if f.parts[-len(parts) :] == parts]
        if len(found) > 1:  # train.csv may list train/1.png as 1.png, beside test/1.png
            found = [f for f in found if Path(table.name).stem in f.parts] or found
        if len(found) > 1:
            raise DataError(
                f"{row.where}: {row.path} may be {found[0]} or {found[1]}. "
                "Write its path from the table's folder."
            )
        return found[0] if found else direct  # Decoding names a missing file, or skips it.

    return locate
