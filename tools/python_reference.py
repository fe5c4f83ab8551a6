"""Writes docs/python.md from the docstrings of the public functions.

python -m tools.python_reference > docs/python.md
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any

import tradeoff

INTRODUCTION = """# Python

These functions do what the [commands](commands.md) do, and `help()` shows the same text. The
examples build on each other, so run them in order, after `import tradeoff`.

Bad input raises `tradeoff.InputError`. Only the names on this page, those of
[extending.md](extending.md) and the estimators of [theory.md](theory.md) are public.
"""


def section(function: Callable[..., Any]) -> str:
    parts = re.split(r"\n\n(?:Args|Returns|Example):\n", inspect.getdoc(function) or "")
    summary, arguments, result, example = map(textwrap.dedent, parts)
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    listed = re.sub(r"^(\w+):", r"- `\1`:", arguments, flags=re.MULTILINE)
    return (
        f"## `{function.__name__}`\n\n"
        f"`tradeoff.{function.__name__}{inspect.Signature(bare)}`\n\n"
        f"{summary}\n\n{listed}\n\n**Returns:** {result}\n\n```python\n{example}\n```\n"
    )


def page() -> str:
    public = (getattr(tradeoff, name) for name in tradeoff.__all__)
    return "\n".join([INTRODUCTION, *map(section, filter(inspect.isfunction, public))])


if __name__ == "__main__":
    print(page(), end="")
