"""A sweep file as a tree of dicts, lists and strings, which knows the line of each field.

Every scalar stays text until the type of its field is known. YAML 1.1 would read `5e-4` as text,
`010` as eight and a mixture called `no` as false.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from tradeoff.config import spelling
from tradeoff.errors import InputError
from tradeoff.specs import digest_of

Where = tuple[str | int, ...]
"""The keys and list positions that lead to a field."""

MAX_BYTES, MAX_NODES, MAX_DEPTH = 2**20, 200_000, 20
NAMED = ("method", "backbone", "optimizer")
"""Fields whose value is a name, or a mapping with that `name` and its settings."""
NAMED_BY_THE_USER = (("mixtures",), ("encoders",), ("joined",))
"""Sections in which a name with no value is a slip, so that `null` must remove the name too."""
NULL, MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class Document:
    def __init__(self, given: Path | Mapping[str, Any]) -> None:
        """A mapping is read as if it were the file `sweep.yaml` in the current folder."""
        self.path = given if isinstance(given, Path) else Path.cwd() / "sweep.yaml"
        self._place = str(given) if isinstance(given, Path) else None
        self._lines: dict[Where, int] = {}
        self._overridden: set[Where] = set()
        self.overrides: list[str] = []
        """Each `--set` that has been applied."""
        self._nodes = self._characters = 0
        if not isinstance(given, Path):
            self.tree = self.as_text(given, ())
        elif given.stat().st_size > MAX_BYTES:
            raise self.error((), "is over 1 MiB, so it is no sweep file")
        else:
            self.tree = self._parse(given.read_bytes(), ())
        if not isinstance(self.tree, dict):
            raise self.error((), "must hold settings such as `name: my-study`, one to a line")
        self.digest = digest_of(self.tree)
        """Identifies the file's settings, wherever the file is and whatever `--set` changes."""

    @property
    def name(self) -> Any:
        """The sweep's name, as it is written."""
        return self.tree.get("name") or self.path.stem

    def error(self, where: Where, problem: str) -> InputError:
        """Names the file, the line and the field."""
        prefixes = [where[:length] for length in range(len(where), 0, -1)]
        place = self._place or "The sweep"
        if self._overridden.intersection(prefixes):
            place += " (with --set)"
        elif line := next((self._lines[p] for p in prefixes if p in self._lines), None):
            place += f", line {line}"
        field = ".".join(part for part in where if isinstance(part, str))
        return InputError(f"{place}: {field + ': ' if field else ''}{problem.rstrip('.')}.")

    def override(self, assignment: str, rivals: Sequence[tuple[str, str]] = ()) -> None:
        """Applies `a.b=value`. `null` removes a field. Setting one of `rivals` drops the other."""
        name, equals, text = assignment.partition("=")
        where = tuple(part.strip() for part in name.split("."))
        if not equals or not all(where) or not text.strip():
            raise InputError(f"--set {assignment}: write it as --set pretrain.epochs=10.")
        self._overridden.add(where)
        self.overrides.append(assignment)
        value = self._parse(text, where)
        if value is None and (len(where) == 1 or where[:-1] in NAMED_BY_THE_USER):
            self._remove(where)
            return
        for section in self._sections(self.tree, where, where[:-1]):
            for pair in rivals:
                if where[-1] in pair:
                    section.pop(pair[1 - pair.index(where[-1])], None)
            section[where[-1]] = value

    def _remove(self, where: Where) -> None:
        """Removes a top-level field, or an entry of a section whose names are the user's own."""
        *path, name = map(str, where)
        if not path:
            self.tree.pop(name, None)
            return
        (entries,) = self._sections(self.tree, where, tuple(path))
        typed = {spelling.one_spelling(entry): entry for entry in entries}
        if (name := spelling.one_spelling(name)) not in typed:
            hint = spelling.suggest(name, typed) if typed else "The file has none"
            raise self.error(where, f"there is no such entry to remove. {hint}")
        del entries[typed[name]]
        if not entries:
            del self.tree[path[0]]

    def _sections(self, section: dict[str, Any], where: Where, path: Where) -> list[dict[str, Any]]:
        """The mappings at `path`: one, or each of the grids that `pretrain` lists."""
        if not path:
            return [section]
        part = str(path[0])
        if section.get(part) is None:
            section[part] = {}
        elif part in NAMED and isinstance(section[part], str):
            section[part] = {"name": section[part]}
        several = part == "pretrain" and isinstance(section[part], list)
        inner = section[part] if several else [section[part]]
        if not all(isinstance(item, dict) for item in inner):
            raise self.error(where, f"`{part}` has no single set of fields; set it as a whole")
        return [found for item in inner for found in self._sections(item, where, path[1:])]

    def _count(self, text: object, where: Where) -> None:
        """Aliases let a small file stand for a vast tree."""
        self._nodes += 1
        self._characters += len(text) if isinstance(text, str) else 0
        if self._nodes > MAX_NODES or self._characters > 4 * MAX_BYTES or len(where) > MAX_DEPTH:
            raise self.error(where[:2], "is too large, or an alias in it refers to itself")

    def as_text(self, value: Any, where: Where) -> Any:
        """Python's values as a file would give them."""
        self._count(value, where)
        value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and numbers
        if isinstance(value, Mapping):
            return {str(k): self.as_text(item, (*where, str(k))) for k, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [self.as_text(item, (*where, n)) for n, item in enumerate(value)]
        if not isinstance(value, str | int | float | os.PathLike | None):
            raise self.error(where, f"takes text, numbers, lists and mappings, not {value!r}")
        return None if value is None else str(value).strip()

    def _parse(self, text: str | bytes, where: Where) -> Any:
        try:
            node = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
            problem = ", ".join(filter(None, [error.context, error.problem]))
            raise self.error(where, f"is not valid YAML{line}: {problem}{_cause(error)}") from None
        except yaml.YAMLError:
            raise self.error(where, "is not plain text. Save it as UTF-8") from None
        except RecursionError:
            raise self.error(where, "is nested too deeply") from None
        return None if node is None else self._convert(node, where)

    def _convert(self, node: yaml.Node, where: Where) -> Any:
        self._count(node.value, where)
        self._lines.setdefault(where, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag == NULL else node.value.strip()
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*where, n)) for n, item in enumerate(node.value)]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(where, "has a list or a mapping where a name belongs")
            if key.tag == MERGE:
                merged = self._merge(value, where) | merged
                continue
            self._count(key.value, where)
            name, line = key.value.strip(), key.start_mark.line + 1
            first, self._lines[(*where, name)] = self._lines.get((*where, name)), line
            if name in own:
                raise self.error(
                    (*where, name), f"duplicate key, first on line {first}. Remove one"
                )
            own[name] = self._convert(value, (*where, name))
        return merged | own

    def _merge(self, node: yaml.Node, where: Where) -> dict[str, Any]:
        found = self._convert(node, (*where, 0))
        parts = found if isinstance(found, list) else [found]
        if not all(isinstance(part, dict) for part in parts):
            raise self.error(where, "`<<` must refer to a mapping")
        return {name: value for part in reversed(parts) for name, value in part.items()}


def _cause(error: yaml.MarkedYAMLError) -> str:
    """For the characters that an editor does not show."""
    if "\\t" in str(error.problem):
        return ". Indent with spaces, not tabs"
    if error.problem_mark and "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
        return ". It has no-break spaces, as pasted from a web page. Retype them"
    return ""
