"""A label budget: how many of a task's labels a classifier gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from tradeoff.data.order import share
from tradeoff.fields import Count, Limits

LabelDraws = Annotated[int, Limits(ge=1, le=100)]
PerClass = Count | Literal["all"]


@dataclass(frozen=True)
class Budget:
    """A fraction of the labels, or a number for each class. A smaller class gives what it has.

    Its methods take `counts`, the images of each class that may be labelled.
    """

    fraction: float | None = None
    per_class: int | None = None

    def num_labels(self, counts: Sequence[int]) -> int:
        if self.per_class is not None:
            return sum(min(self.per_class, count) for count in counts)
        return share(self.fraction or 0, sum(counts))

    def num_draws(self, counts: Sequence[int], wanted: int) -> int:
        """Returns the number of label draws, which is 1 for all the labels.

        Every draw of all the labels is the same, and repeating it would feign a replication.
        """
        return 1 if self.num_labels(counts) == sum(counts) else wanted

    def problem(self, counts: Sequence[int]) -> str | None:
        """Says why it cannot give every class a label, or returns None."""
        classes = sum(count > 0 for count in counts)
        if self.num_labels(counts) >= classes:
            return None
        return (
            f"{self} of its {sum(counts):,} images is {self.num_labels(counts)} labels, "
            f"fewer than its {classes} classes"
        )

    def __str__(self) -> str:
        return f"{self.per_class} a class" if self.per_class else f"{100 * (self.fraction or 0):g}%"


ALL_LABELS = Budget(fraction=1.0)


def budgets(
    fractions: Sequence[float] | None, per_class: Sequence[int | str] | None
) -> list[Budget]:
    """Lists the budgets, ascending. Raises ValueError if they are given in both ways, or empty."""
    if fractions is not None and per_class is not None:
        raise ValueError("give `label_fractions` or `labels_per_class`, not both")
    if fractions == () or per_class == ():
        raise ValueError("list at least one label budget")
    if per_class is None:
        return [Budget(fraction=fraction) for fraction in sorted(fractions or ())]
    counts = sorted(count for count in per_class if isinstance(count, int))
    return [*(Budget(per_class=count) for count in counts), *[ALL_LABELS] * ("all" in per_class)]
