"""A sweep file as a tree of dicts, lists and strings, which knows the line of each field.

Every scalar stays text until the type of its field is known. YAML 1.1 would read `5e-4` as text,
`010` as eight and a mixture called `no` as false.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from tradeoff.errors import InputError

Where = tuple[str | int, ...]
"""The keys and list positions that lead to a field."""

MAX_BYTES, MAX_NODES, MAX_DEPTH = 2**20, 200_000, 20
NULL, MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Where, int] = {}
        self._overridden: set[Where] = set()
        self._nodes = 0
        if path.stat().st_size > MAX_BYTES:
            raise self.error((), "is over 1 MiB, so it is no sweep file")
        self.tree = self._parse(path.read_bytes(), ())
        if not isinstance(self.tree, dict):
            raise self.error((), "must hold settings such as `name: my-study`, one to a line")

    def error(self, where: Where, problem: str) -> InputError:
        """Names the file, the line and the field."""
        prefixes = [where[:length] for length in range(len(where), 0, -1)]
        place = str(self.path)
        if self._overridden.intersection(prefixes):
            place += " (with --set)"
        elif line := next((self._lines[p] for p in prefixes if p in self._lines), None):
            place += f", line {line}"
        field = ".".join(part for part in where if isinstance(part, str))
        return InputError(f"{place}: {field + ': ' if field else ''}{problem.rstrip('.')}.")

    def override(self, assignment: str, rivals: Sequence[tuple[str, str]] = ()) -> None:
        """Applies `a.b=value`. Setting one of two `rivals` drops the other."""
        name, equals, text = assignment.partition("=")
        where = tuple(part.strip() for part in name.split("."))
        if not equals or not all(where) or not text.strip():
            raise InputError(f"--set {assignment}: write it as --set pretrain.epochs=10.")
        self._overridden.add(where)
        section = self.tree
        for part in where[:-1]:
            if section.get(part) is None:
                section[part] = {}
            elif part == "method" and isinstance(section[part], str):
                section[part] = {"name": section[part]}
            section = section[part]
            if not isinstance(section, dict):
                raise self.error(where, f"`{part}` has no single set of fields; set it as a whole")
        for pair in rivals:
            if where[-1] in pair:
                section.pop(pair[1 - pair.index(where[-1])], None)
        section[where[-1]] = self._parse(text, where)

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
        self._nodes += 1
        if self._nodes > MAX_NODES or len(where) > MAX_DEPTH:
            raise self.error(where[:2], "is too large, or an alias in it refers to itself")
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
