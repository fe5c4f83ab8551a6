"""A CSV, a workbook or a list of `path label` lines, as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from data_prep.errors import DataError
from data_prep.job import listing, parsing
from data_prep.own.tables.lookup import Lookup
from data_prep.own.tables.table import LABEL_HEADERS, Table, as_text, header_key, plain
from data_prep.splits.names import split_in
from data_prep.tree import IMAGE, Entry

SEPARATORS = ",;\t| "
SHEETS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
TOTALS = re.compile(r"(grand\W|sub)?(totals?|sum|summe|gesamt|count)\b.*", re.IGNORECASE)
SAMPLE_LINES = 1000
NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")

Line = tuple[int, list[str]]
Test = Callable[[str], object]


def first_cells(file: Entry) -> list[str]:
    """What may be the cells of a file's start, without parsing what may be no table."""
    if file.suffix in SHEETS:
        with suppress(DataError):
            return [x for lines in _sheets(file).values() for _, row in lines[:99] for x in row]
    with file.open() as stream:
        start = stream.read(1 << 16).replace(b"\0", b"").decode(errors="replace")
    return [*re.split(r"[\s,;|\"'\ufeff]+", start), *re.split(r"[\r\n\t,;|\"]+", start)]


def mentions_images(file: Entry, lookup: Lookup) -> bool:
    cells = first_cells(file)
    return any(map(IMAGE.search, cells)) or any(map(lookup.knows, cells))


def read_workbook(file: Entry, lookup: Lookup) -> Table | None:
    """The sheet that names images. Several must be alike, and be named after their splits."""
    sheets = _sheets(file)
    has_paths = any(_fit(lines, IMAGE.search)[1] for lines in sheets.values())
    found = {
        name: _rows(f"{file}, sheet {name}", x, lookup, has_paths) for name, x in sheets.items()
    }
    tables = {name: replace(table, unit="row") for name, table in found.items() if table}
    if len(tables) < 2:
        return next(iter(tables.values()), None)
    headers = {tuple(table.header) for table in tables.values()}
    if len(headers) > 1 or not all(map(split_in, tables)):
        raise DataError(
            f"The sheets {listing(tables)} of {file} all name images. Keep one, or give them the "
            "same columns and the names train and test."
        )
    header = list(headers.pop())
    lines = [
        (number, [*cells, split_in(name).replace("trainval", "train")])
        for name, table in tables.items()
        for number, *cells in zip(table.lines, *table.columns, strict=True)
    ]
    return replace(_table(str(file), header and [*header, "split"], lines), unit="row")


def _sheets(file: Entry) -> dict[str, list[Line]]:
    from python_calamine import CalamineWorkbook

    with parsing(file, "a workbook"), CalamineWorkbook.from_path(file.path) as book:
        sheets = {x: book.get_sheet_by_name(x).to_python(False) for x in book.sheet_names}
    texts = {
        name: [[plain(as_text(x)) for x in row] for row in rows] for name, rows in sheets.items()
    }
    return {name: [x for x in enumerate(rows, 1) if any(x[1])] for name, rows in texts.items()}


def read_delimited(file: Entry, lookup: Lookup) -> Table | None:
    try:
        text = Path(file.path).read_text(encoding="utf-8-sig")
        sample = "".join(islice(io.StringIO(text), SAMPLE_LINES))
        samples = {separator: _split(sample, separator, lookup) for separator in SEPARATORS}
        has_paths = any(_fit(lines, IMAGE.search)[1] for lines in samples.values())
        names_image: Test = IMAGE.search if has_paths else lookup.knows
        separator = max(SEPARATORS, key=lambda one: _fit(samples[one], names_image))
        lines = _split(text, separator, lookup)
    except UnicodeDecodeError as error:
        line = (before := error.object[: error.start]).count(b"\n")
        shown = (
            error.object[before.rfind(b"\n") + 1 :].splitlines()[0][:200].decode(errors="replace")
        )
        kind = "UTF-8" if file.suffix == "txt" else "CSV UTF-8"
        raise DataError(
            f"Cannot read {file}: line {line + 1}, {shown!r}, is not in UTF-8. Save it as {kind}."
        ) from error
    except csv.Error as error:
        kind = "UTF-8" if file.suffix == "txt" else "CSV UTF-8"
        raise DataError(f"Cannot read {file}: {error}. Save it as {kind}.") from error
    return _rows(str(file), lines, lookup, has_paths, separator)


def _rows(
    name: str, lines: list[Line], lookup: Lookup, has_paths: bool, separator: str = ""
) -> Table | None:
    """The rows from the first that names an image, by its path or else by its bare id."""
    names_image: Test = IMAGE.search if has_paths else lookup.knows
    while lines and _is_total(lines[-1][1], lookup):
        lines = lines[:-1]
    first = next((i for i, (_, cells) in enumerate(lines) if any(map(names_image, cells))), None)
    if first is None:
        return None
    # The widest row above the data is the header. Others are titles, units or comments.
    widths = [sum(map(bool, cells)) for _, cells in lines[: first + 1]]
    top = max(range(first), key=widths.__getitem__, default=None)
    header = [] if top is None else lines[top][1]
    is_headed = bool(set(map(header_key, header)) & set(LABEL_HEADERS))
    is_short = is_headed and len(header) > len(lines[first][1])
    if separator == " " and (is_short or _are_measurements([x[-1] for _, x in lines[first:]])):
        # What was taken for one label with spaces in it is several cells.
        lines = [(number, [*cells[:-1], *cells[-1].split()]) for number, cells in lines]
    if separator == " " and len(header) != len(lines[first][1]):
        header = []
    while header and not has_paths and first - 1 != top and widths[first - 1] == widths[first]:
        first -= 1  # The id of an image that is missing.
    return _table(name, header, lines[first:])


def _are_measurements(cells: list[str]) -> bool:
    """Whether cells such as `0.33 mono` are a number and then another column."""
    found = [re.fullmatch(rf"{NUMBER.pattern} .+", cell) for cell in cells]
    return all(found) and any(match[1] for match in found if match)


def _is_total(cells: list[str], lookup: Lookup) -> bool:
    word = next(filter(None, cells))
    return bool(TOTALS.fullmatch(word)) and not (
        any(map(IMAGE.search, cells)) or lookup.knows(word)
    )


def _table(name: str, header: list[str], lines: list[Line]) -> Table:
    if len(header) == 1 and all(len(cells) > 1 for _, cells in lines):
        header = []  # A title.
    for number, cells in lines if header else ():
        if any(cells[len(header) :]):
            raise DataError(
                f"{name}, line {number}: more cells than headers. Quote cells that hold separators."
            )
    width = max(len(header), *(len(cells) for _, cells in lines), 0)
    columns = [[cells[c] if c < len(cells) else "" for _, cells in lines] for c in range(width)]
    return Table(name, header, columns, [number for number, _ in lines])


def _split(text: str, separator: str, lookup: Lookup) -> list[Line]:
    if separator == " ":
        numbered = enumerate(io.StringIO(text), start=1)
        lines = ((number, _words(line.strip(), lookup)) for number, line in numbered)
    else:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        lines = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [(number, cells) for number, cells in lines if any(cells) and not _is_comment(cells)]


def _is_comment(cells: list[str]) -> bool:
    """`#1.png` is a file, and `# file,label` a header."""
    return cells[0].startswith("# ") and not any(cells[1:]) and not IMAGE.search(cells[0])


def _words(line: str, lookup: Lookup) -> list[str]:
    """Cells between blanks. A path ends at its extension, so it and a label may hold spaces."""
    if line.startswith("#") and not IMAGE.search(line.split()[0]):
        return []
    found = list(re.finditer(r'"[^"]*"|\S+', line))
    cells = [word[0].strip('"') for word in found]
    end = next((i for i, cell in enumerate(cells) if IMAGE.search(cell)), None)
    if end is None:  # A bare id is the longest start of the line that names an image.
        starts = ((i, line[: found[i].end()]) for i in (len(cells) - 1, len(cells) - 2) if i > 0)
        return next(([start, *cells[i + 1 :]] for i, start in starts if lookup.finds(start)), cells)
    if found[end][0].startswith('"'):
        return cells
    path, rest = line[: found[end].end()], cells[end + 1 :]
    if end and not lookup.finds(path) and lookup.finds(tail := line[found[1].start() : len(path)]):
        return [cells[0], tail, *rest]  # `label path`
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in rest)
    return [path, *rest] if numbers > 1 or len(rest) < 2 else [path, " ".join(rest)]


def _fit(lines: list[Line], names_image: Test) -> tuple[int, int]:
    """The right separator gives rows that name an image and hold something else."""
    with_image = [cells for _, cells in lines if any(map(names_image, cells))]
    return sum(len(cells) > 1 for cells in with_image), len(with_image)
