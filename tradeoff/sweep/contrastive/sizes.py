"""How many images each source holds: exactly once prepared, and by the catalog before."""

from dataclasses import dataclass

from data_prep.catalog import KNOWN
from tradeoff.data.order import draw_classes, share
from tradeoff.data.settings import Source
from tradeoff.store.shelves import Dataset
from tradeoff.sweep.base import Pins
from tradeoff.sweep.document import Document, Where
from tradeoff.sweep.graph import Input
from tradeoff.sweep.spelling import suggest


@dataclass(frozen=True)
class Facts:
    """What planning knows of a data set."""

    name: str
    train_images: int
    test_images: int
    class_counts: tuple[int, ...]
    """In the training split. Taken as even until it is prepared."""
    prepared: Dataset | None

    @classmethod
    def of(cls, name: str, pins: Pins, document: Document, where: Where) -> "Facts":
        if dataset := pins.datasets.get(name):
            train, test = dataset.manifest.splits["train"], dataset.manifest.splits.get("test")
            tested = test.num_images if test else 0
            return cls(name, train.num_images, tested, train.class_counts, dataset)
        if known := KNOWN.get(name):
            each, extra = divmod(known.train_images, known.num_classes)
            counts = tuple(each + (label < extra) for label in range(known.num_classes))
            return cls(name, known.train_images, known.test_images, counts, None)
        raise document.error(
            where,
            f"unknown data set `{name}`. {suggest(name, KNOWN)}. For your own images, first run "
            f"`tradeoff prepare {name} --from PATH` with the same --store",
        )

    def input(self, split: str) -> Input:
        if self.prepared is None:
            return Input(f"{self.name}/{split}", None)
        digest = self.prepared.manifest.splits[split].digest
        return Input(f"{self.name}/{split}", digest, self.prepared.location(split))


@dataclass(frozen=True)
class Part:
    """A source as one seed draws it."""

    source: Source
    facts: Facts
    seed: int
    distinct: int
    size: int
    """More than `distinct` when images repeat to make up the number."""

    @classmethod
    def draw(
        cls, source: Source, facts: Facts, sweep_seed: int, document: Document, where: Where
    ) -> "Part":
        seed = sweep_seed if source.subset_seed is None else source.subset_seed
        available = at_most = facts.train_images
        holder = f"`{facts.name}` holds"
        if source.classes is not None:
            present = sum(count > 0 for count in facts.class_counts)
            if source.classes > present:
                problem = (
                    f"asks for {source.classes} classes, but {holder} {present}. Ask for fewer"
                )
                raise document.error(where, problem)
            classes = draw_classes(facts.class_counts, source.classes, seed)
            available = at_most = sum(facts.class_counts[label] for label in classes)
            holder = f"the {source.classes} classes of `{facts.name}` that seed {seed} draws hold"
            if facts.prepared is None:
                largest = KNOWN[facts.name].largest_class or facts.train_images
                at_most, holder = (
                    min(facts.train_images, source.classes * largest),
                    f"{holder} at most",
                )
        wanted = source.images or share(source.fraction, available)
        if wanted > at_most and source.if_short == "error":
            raise document.error(
                where,
                f"asks for {wanted:,} images, but {holder} {at_most:,}. Ask for fewer, or set "
                "`if_short: repeat` or `if_short: all`",
            )
        if wanted == 0:
            raise document.error(where, f"its fraction of `{facts.name}` is no image. Raise it")
        distinct = min(wanted, available)
        return cls(source, facts, seed, distinct, distinct if source.if_short == "all" else wanted)
