"""A CSV, or a text list of `path label` lines, as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from data_prep.errors import DataError
from data_prep.own.tables.lookup import Lookup
from data_prep.own.tables.table import LABEL_HEADERS, Table, header_key
from data_prep.tree import IMAGE, Entry

SEPARATORS = ",;\t| "
SAMPLE_LINES = 1000
NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")

Line = tuple[int, list[str]]
Test = Callable[[str], object]


def mentions_images(file: Entry, lookup: Lookup) -> bool:
    """Tells a table of images from notes, without parsing what may be neither."""
    with file.open() as stream:
        start = stream.read(1 << 16).replace(b"\0", b"").decode(errors="replace")
    cells = [*re.split(r"[\s,;|\"'\ufeff]+", start), *re.split(r"[\r\n\t,;|\"]+", start)]
    return any(map(IMAGE.search, cells)) or any(map(lookup.knows, cells))


def read_delimited(file: Entry, lookup: Lookup) -> Table | None:
    """The rows from the first that names an image, by its path or else by its bare id."""
    try:
        text = Path(file.path).read_text(encoding="utf-8-sig")
        sample = "".join(islice(io.StringIO(text), SAMPLE_LINES))
        samples = {separator: _split(sample, separator, lookup) for separator in SEPARATORS}
        has_paths = any(_fit(lines, IMAGE.search)[1] for lines in samples.values())
        names_image: Test = IMAGE.search if has_paths else lookup.knows
        separator = max(SEPARATORS, key=lambda one: _fit(samples[one], names_image))
        lines = _split(text, separator, lookup)
    except (UnicodeDecodeError, csv.Error) as error:
        kind = "UTF-8" if file.suffix == "txt" else "CSV UTF-8"
        raise DataError(f"Cannot read {file}: {error}. Save it as {kind}.") from error
    first = next((i for i, (_, cells) in enumerate(lines) if any(map(names_image, cells))), None)
    if first is None:
        return None
    # The widest row above the data is the header. Others are titles, units or comments.
    widths = [sum(map(bool, cells)) for _, cells in lines[: first + 1]]
    top = max(range(first), key=widths.__getitem__, default=None)
    header = [] if top is None else lines[top][1]
    is_headed = bool(set(map(header_key, header)) & set(LABEL_HEADERS))
    if separator == " " and is_headed and len(header) > len(lines[first][1]):
        # What was taken for one label with spaces in it is several cells.
        lines = [(number, [*cells[:-1], *cells[-1].split()]) for number, cells in lines]
    if separator == " " and len(header) != len(lines[first][1]):
        header = []
    while header and not has_paths and first - 1 != top and widths[first - 1] == widths[first]:
        first -= 1  # The id of an image that is missing.
    return _table(file, header, lines[first:])


def _table(file: Entry, header: list[str], lines: list[Line]) -> Table:
    if len(header) == 1 and all(len(cells) > 1 for _, cells in lines):
        header = []  # A title.
    for number, cells in lines if header else ():
        if any(cells[len(header) :]):
            raise DataError(
                f"{file}, line {number}: more cells than headers. Quote cells that hold separators."
            )
    width = max(len(header), *(len(cells) for _, cells in lines), 0)
    columns = [[cells[c] if c < len(cells) else "" for _, cells in lines] for c in range(width)]
    return Table(str(file), header, columns, [number for number, _ in lines])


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
