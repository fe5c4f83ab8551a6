"""Reading what the two kinds of theory sweep have in common."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from tradeoff.config.document import Document
from tradeoff.config.reading import MAX_GRID, as_list, read_grid, read_list
from tradeoff.fields import Limits

T = TypeVar("T")
MAX_BUDGETS = 200


def read_grids(
    document: Document, cls: type[T], raw: Any, name: str, resolve: Callable[[T], T] = lambda v: v
) -> tuple[T, ...]:
    """The combinations of one grid or of a list of grids. Those that resolve alike count once."""
    if raw == []:
        raise document.error((name,), "is an empty list. Give its fields, or remove it")
    values: dict[T, None] = {}
    for index, grid in enumerate(as_list(raw)):
        where = (name, index) if isinstance(raw, list) else (name,)
        values |= dict.fromkeys(resolve(p.value) for p in read_grid(document, cls, grid, where))
        if len(values) > MAX_GRID:
            raise document.error((name,), f"has over {MAX_GRID:,} combinations. Shorten its lists")
    return tuple(values)


def read_labels(document: Document, raw: Any, least: int, most: int) -> tuple[int, ...]:
    """Ascending."""
    if raw is None:
        raise document.error(
            ("labels",), "is missing. Add the numbers of labels: `labels: [8, 100]`"
        )
    if len(as_list(raw)) > MAX_BUDGETS:
        raise document.error(("labels",), f"lists over {MAX_BUDGETS} values. Shorten it")
    hint = Annotated[int, Limits(ge=least, le=most)]
    return tuple(sorted(read_list(document, hint, raw, ("labels",))))


def varying(rows: Sequence[dict[str, Any]]) -> list[str]:
    """The columns that differ between the rows."""
    return [name for name in rows[0] if len({row[name] for row in rows}) > 1]
