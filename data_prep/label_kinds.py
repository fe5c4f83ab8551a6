"""The kinds of label besides classes: any number of tags, and a number.

While a set is prepared, every label is a text, so that one road serves all kinds. A stored set
has its labels as values [images, names] beside its betons, whose own labels are then the strata.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from data_prep.errors import DataError

CLASSES = "classes"
BETWEEN, NOT_KNOWN, NO_TAGS = "|", "?", "(none)"
NUMBER_STRATA = 5


@dataclass(frozen=True)
class LabelKind(ABC):
    name: ClassVar[str]
    stratum: ClassVar[str]
    """What to call one of its strata."""
    names: tuple[str, ...] = ()
    """Of what is predicted: the tags, or the number."""

    def covering(self, texts: Iterable[str]) -> Self:
        """The same kind, with any further names that these labels use."""
        return self

    @abstractmethod
    def values(self, texts: Sequence[str]) -> np.ndarray:
        """float64 [labels, names], with NaN for what is not known."""

    @abstractmethod
    def texts(self, values: np.ndarray) -> list[str]:
        """The inverse of `values`. A row of which nothing is known gives an empty text."""

    @staticmethod
    @abstractmethod
    def strata(values: np.ndarray) -> np.ndarray:
        """A small integer for each image. Splits and label draws keep each stratum's share."""

    @abstractmethod
    def describe(self, values: np.ndarray) -> str:
        """What a split holds, in a few words."""

    @abstractmethod
    def uniform(self, values: np.ndarray) -> Iterator[str]:
        """The names whose known values are all the same, so that nothing can be told apart."""


class TagLabels(LabelKind):
    """A label is such as `rust|?miner`: it has rust, may have miner, and has no other tag."""

    name, stratum = "tags", "tag"

    def covering(self, texts: Iterable[str]) -> Self:
        used = {tag.removeprefix(NOT_KNOWN) for text in set(texts) for tag in text.split(BETWEEN)}
        return type(self)((*self.names, *sorted(used - {*self.names, NO_TAGS, ""})))

    def values(self, texts: Sequence[str]) -> np.ndarray:
        values = np.zeros((len(texts), len(self.names)))
        column = {name: index for index, name in enumerate(self.names)}
        for row, text in zip(values, texts, strict=True):
            for tag in () if text == NO_TAGS else text.split(BETWEEN):
                row[column[tag.removeprefix(NOT_KNOWN)]] = np.nan if tag[0] == NOT_KNOWN else 1
        return values

    def texts(self, values: np.ndarray) -> list[str]:
        def text(row: np.ndarray) -> str:
            tags = (NOT_KNOWN * bool(np.isnan(row[n])) + self.names[n] for n in np.flatnonzero(row))
            return "" if np.isnan(row).all() else BETWEEN.join(sorted(tags)) or NO_TAGS

        return [text(row) for row in values]

    @staticmethod
    def strata(values: np.ndarray) -> np.ndarray:
        """Each image's rarest tag, so that no rare tag is left to chance. No tag is one more."""
        has = values == 1
        by_rarity = np.column_stack([has[:, has.sum(0).argsort(kind="stable")], ~has.any(axis=1)])
        return np.unique(by_rarity.argmax(axis=1), return_inverse=True)[1]

    def describe(self, values: np.ndarray) -> str:
        counts = zip(self.names, (values == 1).sum(axis=0), strict=True)
        each = [f"{name} ({count:,})" for name, count in counts]
        more = f" and {len(each) - 12:,} more" * (len(each) > 12)
        unknown = f", with {np.isnan(values).sum():,} cells not known" * bool(
            np.isnan(values).any()
        )
        return f"{', '.join(each[:12])}{more}{unknown}"

    def uniform(self, values: np.ndarray) -> Iterator[str]:
        varies = (values == 1).any(axis=0) & (values == 0).any(axis=0)
        return (self.names[index] for index in np.flatnonzero(~varies))


class NumberLabels(LabelKind):
    """A label is a number as Python writes it."""

    name, stratum = "number", "range of values"

    def values(self, texts: Sequence[str]) -> np.ndarray:
        try:
            return np.array([float(text) for text in texts]).reshape(-1, 1)
        except ValueError as error:
            raise DataError(f"Some labels are numbers and others are not: {error}.") from None

    def texts(self, values: np.ndarray) -> list[str]:
        return ["" if np.isnan(value) else repr(value + 0.0) for value in values.ravel().tolist()]

    @staticmethod
    def strata(values: np.ndarray) -> np.ndarray:
        """Each of a few grades, or else ranges with equally many images, at least five each."""
        distinct, grade, counts = np.unique(values.ravel(), return_inverse=True, return_counts=True)
        if len(distinct) <= NUMBER_STRATA and len(values) >= 2 * len(distinct):
            return grade
        middles = (counts.cumsum() - counts / 2) / len(values)
        ranges = (middles * np.clip(len(values) // 5, 2, NUMBER_STRATA)).astype(int)
        return np.unique(ranges, return_inverse=True)[1][grade]

    def describe(self, values: np.ndarray) -> str:
        low, middle, high = np.quantile(values, (0, 0.5, 1))
        return f"{self.names[0]} from {low:g} to {high:g}, with a median of {middle:g}"

    def uniform(self, values: np.ndarray) -> Iterator[str]:
        return iter(self.names * bool(np.ptp(values) == 0))


KINDS: dict[str, type[LabelKind]] = {kind.name: kind for kind in (TagLabels, NumberLabels)}


def label_kind(name: str, names: Sequence[str]) -> LabelKind | None:
    """None for classes."""
    return None if name == CLASSES else KINDS[name](tuple(names))
