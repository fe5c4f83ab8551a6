"""The `joined` section: encoders that are read side by side."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from tradeoff.config.document import Document, Where
from tradeoff.config.reading import as_list, fields_of, read_name, refuse_repeats
from tradeoff.config.spelling import suggest
from tradeoff.study.sections.mixtures import Mixtures, named, with_names

MOST_PARTS = 25


@dataclass(frozen=True)
class Split:
    """New networks, one on each part of a mixture, which share that mixture's updates."""

    mixture: str
    parts: tuple[tuple[str, ...], ...]
    """The data sets of each network. Two networks may have the same."""


Joined = tuple[str, ...] | Split
"""The names of encoders that the sweep has anyway, or a mixture to split."""


def read_joined(
    document: Document,
    raw: Any,
    mixtures: Mixtures,
    members: Sequence[str],
    reserved: Collection[str],
) -> dict[str, Joined]:
    if not isinstance(raw, dict | None):
        raise document.error(("joined",), "must map names to lists, as in `both: [dino, resnet]`")
    joined: dict[str, Joined] = {}
    for name, given, where in named(document, raw or {}, "joined"):
        if name in members or name.lower() in reserved:
            raise document.error(where, "this name is taken. Choose another")
        if isinstance(given, dict):
            joined[name] = _read_split(document, given, mixtures, where)
        else:
            joined[name] = _read_members(document, given, members, where)
    return joined


def _read_members(
    document: Document, raw: Any, members: Sequence[str], where: Where
) -> tuple[str, ...]:
    listed = tuple(read_name(document, item, where) for item in as_list(raw))
    refuse_repeats(document, listed, where)
    for member in listed:
        if member not in members:
            problem = f"`{member}` is none of this sweep's encoders, mixtures or baselines"
            raise document.error(where, f"{problem}. {suggest(member, members)}")
    if len(listed) < 2:
        raise document.error(where, "list at least two encoders, as in `[dino, resnet]`")
    return listed


def _read_split(document: Document, raw: Any, mixtures: Mixtures, where: Where) -> Split:
    given = fields_of(document, raw, ("split", "into"), where)
    if "split" not in given:
        raise document.error(where, "needs `split`, with the name of one of the `mixtures`")
    mixture = read_name(document, given["split"], (*where, "split"))
    if mixture not in mixtures:
        problem = f"`{mixture}` is none of this sweep's `mixtures`. {suggest(mixture, mixtures)}"
        raise document.error((*where, "split"), problem)
    sources = [source.dataset for source in mixtures[mixture]]
    into = with_names(document, given, ["into"], where).get("into", sources)
    parts, where = [as_list(part) for part in as_list(into)], (*where, "into")
    if not 2 <= len(parts) <= MOST_PARTS or not all(parts):
        example = "as in `[cifar10, [svhn, gtsrb]]`"
        raise document.error(where, f"list 2 to {MOST_PARTS} parts of the mixture, {example}")
    for part in parts:
        for name in part:
            if name not in sources:
                problem = f"`{name}` is no source of `{mixture}`. {suggest(str(name), sources)}"
                raise document.error(where, problem)
        refuse_repeats(document, part, where)
    return Split(mixture, tuple(map(tuple, parts)))
