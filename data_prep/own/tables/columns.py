"""Which columns of a table hold the images, the splits and the labels."""

from collections.abc import Collection
from functools import lru_cache

from data_prep.errors import DataError
from data_prep.job import Job, listing
from data_prep.label_kinds import CLASSES
from data_prep.own.cells import Labels
from data_prep.own.kinds import read_unless_classes
from data_prep.own.tables.lookup import Lookup
from data_prep.own.tables.table import LABEL_HEADERS, SPLIT_HEADERS, Table, plain
from data_prep.own.tables.tag_columns import cells_of, tag_columns
from data_prep.splits.names import SPLIT_OF, words
from data_prep.tree import IMAGE

IMAGE_HEADERS = ("filename", "file", "path", "filepath", "image", "imagepath", "img")
ID_WORDS = {"id", "image", "img", "file", "filename", "name", "path", "key", "imageid"}
ROW_NUMBER_HEADERS = ("", "id", "index", "idx", "unnamed0", "indexlevel0", "key", "imageid")
NOT_LABELS = (
    *("text", "caption", "prompt", "description", "url", "width", "height", "license"),
    *("annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"),
)
"""The second row is Label Studio's."""
SPLIT_FLAGS = {
    "istrain": ("train", "test"),
    "istraining": ("train", "test"),
    "istrainingimage": ("train", "test"),
    "istest": ("test", "train"),
    "isvalid": ("val", "train"),
    "isval": ("val", "train"),
}
"""The split for yes and the split for no."""


def image_column(table: Table, lookup: Lookup) -> int | None:
    """The column of paths, or else the one whose cells are most clearly the images' ids."""
    first = [cells[0].replace("\\", "/") for cells in table.columns]
    if paths := [column for column, cell in enumerate(first) if IMAGE.search(cell)]:
        if len({first[column].rpartition("/")[2] for column in paths}) > 1:
            paths = [column for column in paths if table.keys[column] in IMAGE_HEADERS]
            if len(paths) != 1:
                raise DataError(f"{table.where(0)}: several images. Head one column `file_name`.")
        return max(paths, key=lambda column: len(first[column]))

    def fit(column: int) -> tuple[bool, bool, int]:
        cells = table.columns[column]
        named = set(words(table.header[column])) if table.keys[column] else set()
        known = sum(map(lookup.knows, set(cells)))
        # Row numbers and label numbers match the files 0.png, 1.png and so on by chance.
        may_be = named & ID_WORDS or not table.header or not all(map(str.isdecimal, cells))
        is_label = table.keys[column] in LABEL_HEADERS
        enough = 2 * known >= len(set(cells)) > 0
        return bool(may_be and enough and not is_label), bool(named & ID_WORDS - {"id"}), known

    best = max(range(len(first)), key=fit, default=None)
    return best if best is not None and fit(best)[0] else None


def group_column(job: Job, table: Table, images: int | None) -> int | None:
    """The column that --group-by names, or else one of patients that is not asked for as labels."""
    taken = () if job.options.group_by else (images, table.find(job.options.label_column or ""))
    found = (table.find(name) for name in job.options.group_columns)
    return next((column for column in found if column is not None and column not in taken), None)


def split_column(table: Table, taken: Collection[int | None]) -> tuple[int | None, list[str]]:
    """The column, and each row's split. Without one, every row's split is empty."""
    keys = table.keys
    for column in (keys.index(key) for key in SPLIT_FLAGS if key in keys):
        bits = list(map(_bit, table.columns[column]))
        if None not in bits:
            return column, [SPLIT_FLAGS[keys[column]][not bit] for bit in bits]
    by_cells = (
        column
        for column, cells in enumerate(table.columns)
        if keys[column] not in LABEL_HEADERS and all(cell.lower() in SPLIT_OF for cell in cells)
    )
    by_header = (keys.index(key) for key in SPLIT_HEADERS if key in keys)
    for column in (c for found in (by_header, by_cells) for c in found if c not in taken):
        cells = [cell.lower() for cell in table.columns[column]]
        for row, cell in enumerate(cells if any(cells) else ()):
            if cell and cell not in SPLIT_OF:
                raise DataError(
                    f"{table.where(row)}: the split is `{cell}`. "
                    "Write train, val, test or unlabeled."
                )
        return column, [SPLIT_OF.get(cell, "") for cell in cells]
    return None, [""] * len(table.lines)


def label_column(
    job: Job, table: Table, taken: Collection[int | None], classes: set[str], guess: bool
) -> Labels | None:
    """`classes` are the class folders' names. With `guess`, a table's only other column serves."""
    free = [c for c, cells in enumerate(table.columns) if c not in taken and any(cells)]
    if "annotationid" in table.keys:  # Label Studio's id of a task repeats for each annotator.
        free = [c for c in free if table.keys[c] != "id"]
    others = [c for c in free if table.keys[c] not in NOT_LABELS and not _numbers_rows(table, c)]
    if tags := tag_columns(job, table, others, guess):
        return tags
    if job.options.label_column:
        column = table.find(job.options.label_column)
        return None if column is None else _column(job, table, column)
    if job.kind and (own := [c for c in free if table.header[c : c + 1] == [*job.kind.names]]):
        return _column(job, table, own[0])
    named = [c for key in LABEL_HEADERS for c in range(len(table.columns)) if table.keys[c] == key]
    named = named or [c for c in free if table.keys[c] == job.wanted_kind == "tags"]
    bits = [
        c
        for c in free
        if table.keys[c] not in NOT_LABELS and None not in map(_bit, table.columns[c])
    ]
    must_be = guess and not named and bool(table.header or bits == free)
    # The header `y` or `target` may be one class of many.
    may_be_one_hot = set(named) <= set(bits) and len(bits) > 1 + bool(named)
    may_be_one_hot &= job.wanted_kind in (None, CLASSES)
    if may_be_one_hot and (
        labels := _one_hot(table, bits, must_be, may_lack=must_be and set(others) <= set(bits))
    ):
        return labels
    if named:
        return _first_named(job, table, named)
    of_classes = [c for c in free if set(map(plain, table.columns[c])) <= classes]
    if len(of_classes) == 1:
        return _column(job, table, of_classes[0])
    if guess and len(others) > 1:
        raise _undecided(table, others)
    return _column(job, table, others[0]) if guess and others else None


def one_to_one(pairs: set[tuple[str, str]]) -> bool:
    """Whether two sets of labels are the same classes under other names."""
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def _column(job: Job, table: Table, column: int) -> Labels:
    origin = f"column {table.title(column)}"
    found = None if table.classes and not job.wanted_kind else cells_of(table, column)
    return (found and read_unless_classes(job, found, origin)) or Labels(
        table.names(column), origin
    )


@lru_cache(maxsize=256)
def _bit(cell: str) -> bool | None:
    """Yes or no, however a program writes 1 and 0. None for anything else."""
    try:
        return {1.0: True, 0.0: False}.get(float(cell.replace(",", ".") or 0))
    except ValueError:
        return {"true": True, "false": False}.get(cell.lower())


def _numbers_rows(table: Table, column: int) -> bool:
    """Under such a header, values that repeat are not row numbers."""
    is_so_headed = column < len(table.header) and table.keys[column] in ROW_NUMBER_HEADERS
    return is_so_headed and len(set(table.columns[column])) == len(table.lines)


def _first_named(job: Job, table: Table, named: list[int]) -> Labels:
    first, keys = named[0], table.keys
    for other in named[1:]:
        pairs = set(zip(table.columns[first], table.columns[other], strict=True))
        if not any(table.columns[other]) or one_to_one(pairs):
            continue
        if keys[first] != "label" or keys[other] in ("label", "cls"):
            raise _undecided(table, named)
        job.notes.append(
            f"The labels are the column {table.title(first)}, and not {table.title(other)}, which "
            "differs. Choose with --label-column."
        )
    return _column(job, table, first)


def _undecided(table: Table, columns: list[int]) -> DataError:
    return DataError(
        f"{table.name}: cannot tell which of the columns {listing(map(table.title, columns), 12)} "
        "holds the labels. Pass --label-column, give that one the header `label`, or pass "
        "--unlabeled if none does. For several columns of 0 and 1, pass --label-kind tags."
    )


def _one_hot(table: Table, columns: list[int], must_be: bool, may_lack: bool) -> Labels | None:
    """With `may_lack`, a row of zeros has no label: no other column could be a class's."""
    names = [plain(table.header[c]) if table.keys[c] else str(i) for i, c in enumerate(columns)]
    values = []
    for row, cells in enumerate(zip(*(table.columns[c] for c in columns), strict=True)):
        marked = [name for name, x in zip(names, cells, strict=True) if _bit(x)]
        marked = marked or [""] * may_lack
        if len(marked) != 1 and must_be:
            raise DataError(
                f"{table.where(row)}: {len(marked)} of the columns {listing(names)} are 1, and a "
                "task needs one. Check that the other columns hold only 0 and 1, pass "
                "--label-kind tags if an image can have several, --label-column to learn one, "
                "or --unlabeled to pre-train on the images."
            )
        if len(marked) != 1:
            return None
        values += marked
    return Labels(values, f"{len(columns):,} one-hot columns")
