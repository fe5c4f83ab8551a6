"""Numbers and names as people type them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from fractions import Fraction

from data_prep.catalog import bare_name

# Not `m`, which people write for minutes and for thousandths.
NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?|\d+/[1-9]\d*)\s*(%|k|K|M|)")
THOUSANDS = re.compile(r"[1-9]\d{0,2}([, \u00a0\u202f]\d{3})+")
SCALES: dict[str, int | Fraction] = {"": 1, "%": Fraction(1, 100), "k": 10**3, "m": 10**6}
TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# The ranges are accents and vowel signs, which `\w` leaves out.
NAME = re.compile(r"[^\W_][\w\u0300-\u036f\u0900-\u0eff .+@%-]{0,79}(?<! )")
NAME_RULE = (
    "start a name with a letter or a digit, and use at most 80 letters, digits, spaces and "
    ". _ - + @ %"
)


def number(text: str, kind: type) -> int | float:
    """Reads `5e-4`, `1%`, `500k`, `1.2M`, `1/3`, `10_000` and, for a count, `10,000`."""
    plain = re.sub(r"\D", "", text) if kind is int and THOUSANDS.fullmatch(text) else text
    found = NUMBER.fullmatch(plain.replace("_", "")[:64])
    if not found:
        comma = ". Use a point for decimals, and [brackets] round a list" if "," in text else ""
        raise ValueError(f"`{text}` is not a number{comma}")
    value = Fraction(found[1]) * SCALES[found[2].lower()]
    if kind is int and (value.denominator != 1 or found[2] == "%"):
        raise ValueError(f"`{text}` is not a whole number")
    if kind is int and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError(f"`{text}` is ambiguous. Write {text.replace('.', '')} or {int(value)}")
    return kind(value)


def untyped(value: object) -> object:
    """For the options of a user's own class, whose types we cannot know."""
    if isinstance(value, list):
        return [untyped(item) for item in value]
    if isinstance(value, dict):
        return {name: untyped(item) for name, item in value.items()}
    if not isinstance(value, str):
        return value
    if value.lower() in ("true", "false"):
        return TRUTHS[value.lower()]
    try:
        return number(value, int if re.fullmatch(r"[+-]?[\d_]+[kM]?", value) else float)
    except ValueError:
        return value


def match(text: str, choices: Iterable[str]) -> str | None:
    """The choice that differs from `text` only in case, spaces, hyphens and underscores."""
    return next((choice for choice in choices if bare_name(choice) == bare_name(text)), None)


def one_spelling(name: str) -> str:
    """Gives names that look the same one spelling: composed accents, and single spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def suggest(text: str, choices: Iterable[str]) -> str:
    """The remedy for a name that is not among the choices."""
    choices = list(choices)
    close = difflib.get_close_matches(text.lower(), choices, n=1)
    guess = f"Did you mean `{close[0]}`? " if close else ""
    return f"{guess}The choices are: {', '.join(choices)}"
