"""JSON lines such as `metadata.jsonl`, a JSON list of records, or a JSON map of file to label."""

import json
from collections.abc import Iterator
from pathlib import Path

from data_prep.errors import DataError
from data_prep.job import parsing
from data_prep.own.tables.table import LABEL_HEADERS, Table, header_key
from data_prep.tree import Entry

DISPUTED = "\0disputed: "
"""Starts the cell of a task whose annotators disagree. Only the labels' column must have none."""


def read_json_lines(file: Entry) -> Table:
    return Table.of_records(str(file), _lines(file))


def read_json(file: Entry) -> Table | None:
    """None for JSON of any other shape."""
    content = load_json(file)
    if isinstance(content, dict):
        content = [
            {"file": name, **(value if isinstance(value, dict) else {"label": value})}
            for name, value in content.items()
        ]
    if not (isinstance(content, list) and all(isinstance(record, dict) for record in content)):
        return None
    with parsing(file, "a list of records"):
        return Table.of_records(str(file), enumerate(map(_flat, content), start=1), unit="record")


def _flat(record: dict) -> dict:
    """A task of Label Studio's as its data, with what its annotators chose as the label."""
    if not (isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)):
        return record
    chosen: dict[str, dict[tuple[str, ...], None]] = {}
    for annotation in record["annotations"]:
        for result in () if annotation.get("was_cancelled") else annotation.get("result", ()):
            if choices := result.get("value", {}).get("choices"):
                chosen.setdefault(str(result["from_name"]), {})[tuple(sorted(choices))] = None
    images = {key: x for key, x in record["data"].items() if header_key(key) not in LABEL_HEADERS}
    return images | {
        name: DISPUTED + " and ".join(map(", ".join, answers))
        if len(answers) > 1
        else [*min(answers)]
        for name, answers in chosen.items()
    }


def load_json(file: Entry) -> object:
    with file.open() as stream:
        return _parsed(stream.read(), file)


def _lines(file: Entry) -> Iterator[tuple[int, dict]]:
    for number, line in enumerate(Path(file.path).read_bytes().splitlines(), start=1):
        if line.strip():
            record = _parsed(line, f"{file}, line {number}")
            if not isinstance(record, dict):
                raise DataError(
                    f'{file}, line {number}: write it as {{"file_name": ..., "label": ...}}.'
                )
            yield number, record


def _parsed(content: bytes, where: object) -> object:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataError(f"Cannot read {where} as JSON in UTF-8: {error}. Correct it.") from error
