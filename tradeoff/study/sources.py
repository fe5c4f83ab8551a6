"""What planning knows of a data set, and the images that a seed draws from it as a source."""

from dataclasses import dataclass, replace

from data_prep.catalog import EXPECTED, prepare_command
from data_prep.label_kinds import CLASSES
from tradeoff.config.document import Document, Where
from tradeoff.config.spelling import suggest
from tradeoff.data.order import Source, draw_classes, share
from tradeoff.engine.graph import Input, Spec, Step
from tradeoff.engine.sweep import Pins
from tradeoff.specs import Ref, later
from tradeoff.store.datasets import Dataset

SUBSET = "train.beton"


@dataclass(frozen=True)
class SubsetSpec(Spec):
    """Some classes or images of a data set, as a compact beton that all methods share."""

    kind = "subset"
    runner = "tradeoff.study.pretrain.subset:run"

    data: Ref
    fraction: float
    classes: int | None
    images: int | None
    seed: int
    unlabeled: Ref | None = later(None)


@dataclass(frozen=True)
class SourceSpec:
    """A source as a key holds it. A seed enters only where something is drawn."""

    data: Ref | None = later(None)
    """A training split, unless there is a `subset`."""
    unlabeled: Ref | None = later(None)
    """The data set's unlabeled split, which follows the training images."""
    subset: Ref | None = later(None)
    fraction: float | None = later(None)
    repeat_to: int | None = later(None)
    seed: int | None = later(None)
    weight: float | None = later(None)
    """Its share of the samples."""


@dataclass(frozen=True)
class DatasetInfo:
    """A data set's sizes: exact once it is prepared, and the catalog's before."""

    name: str
    train_images: int
    test_images: int
    unlabeled_images: int
    image_size: int
    class_counts: tuple[int, ...]
    """In the training split. Taken as even until it is prepared."""
    prepared: Dataset | None

    @classmethod
    def of(cls, name: str, pins: Pins, document: Document, where: Where) -> "DatasetInfo":
        if dataset := pins.datasets.get(name):
            return cls.of_prepared(dataset)
        if known := EXPECTED.get(name):
            each, extra = divmod(known.train_images, known.num_classes or 1)
            counts = tuple(each + (label < extra) for label in range(known.num_classes))
            sizes = known.train_images, known.test_images, 0, known.image_size
            return cls(name, *sizes, counts, None)
        raise document.error(
            where,
            f"unknown data set `{name}`. {suggest(name, EXPECTED)}. For your own images, first run "
            f"`{prepare_command(name)} --from PATH` with the same --store",
        )

    @property
    def label_kind(self) -> str:
        return self.prepared.manifest.label_kind if self.prepared else CLASSES

    @property
    def photo_size(self) -> int:
        """The stored size if it holds whole photographs, which must be decoded, and otherwise 0."""
        return self.image_size if self.prepared and self.prepared.manifest.keep_aspect else 0

    def input(self, split: str) -> Input:
        if self.prepared is None:
            return Input.absent(f"{self.name}/{split}")
        digest = self.prepared.manifest.splits[split].digest
        return Input(f"{self.name}/{split}", digest, self.prepared.location(split))

    @classmethod
    def of_prepared(cls, dataset: Dataset) -> "DatasetInfo":
        splits, size = dataset.manifest.splits, dataset.manifest.image_size
        train, test, unlabeled = (
            splits[split].num_images if split in splits else 0
            for split in ("train", "test", "unlabeled")
        )
        counts = splits["train"].class_counts
        return cls(dataset.name, train, test, unlabeled, size, counts, dataset)

    @property
    def original(self) -> "DatasetInfo":
        """The first version with these images. What uses no label reads it, and keeps its key."""
        earliest = self.prepared and self.prepared.same_images_as
        return self.of_prepared(earliest) if earliest else self

    def splits(self) -> SourceSpec:
        """This version's training images, and then its unlabeled ones."""
        unlabeled = self.input("unlabeled") if self.unlabeled_images else None
        return SourceSpec(self.input("train"), unlabeled)

    def whole(self) -> SourceSpec:
        """All the images that may be pre-trained on."""
        return self.original.splits()


@dataclass(frozen=True)
class DrawnSource:
    """A source as one seed draws it."""

    source: Source
    dataset: DatasetInfo
    seed: int
    distinct: int
    size: int
    """More than `distinct` when images repeat to make up the number."""
    thinning: tuple[float, int] | None = None
    """For a short run: the share of those images that it keeps, and the seed that draws them."""
    picking: Step | None = None
    """The step that picks its images, if it has `nearest`."""

    @classmethod
    def draw(
        cls, source: Source, dataset: DatasetInfo, sweep_seed: int, document: Document, where: Where
    ) -> "DrawnSource":
        seed = sweep_seed if source.subset_seed is None else source.subset_seed
        available = at_most = dataset.train_images + dataset.unlabeled_images
        holder = f"`{dataset.name}` holds"
        if source.classes is not None:
            if dataset.label_kind != CLASSES:
                problem = f"`{dataset.name}` has labels of the kind `{dataset.label_kind}`"
                raise document.error(where, f"{problem}. Limit it by `images`, and not `classes`")
            present = sum(count > 0 for count in dataset.class_counts)
            if source.classes > present:
                problem = f"asks for {source.classes} classes, but {holder} {present}"
                raise document.error(where, f"{problem}. Ask for fewer")
            classes = draw_classes(dataset.class_counts, source.classes, seed)
            available = at_most = sum(dataset.class_counts[label] for label in classes)
            holder = f"the {source.classes} classes of `{dataset.name}` that seed {seed} draws hold"
            if dataset.prepared is None:
                largest = EXPECTED[dataset.name].largest_class or dataset.train_images
                at_most = min(dataset.train_images, source.classes * largest)
                holder += " at most"
        wanted = source.images or share(source.fraction, available)
        if source.nearest and wanted >= at_most:
            problem = f"asks for the nearest {wanted:,} images, but {holder} {at_most:,}"
            raise document.error(where, f"{problem}. Ask for fewer")
        if wanted > at_most and source.if_short == "error":
            raise document.error(
                where,
                f"asks for {wanted:,} images, but {holder} {at_most:,}. Ask for fewer, or set "
                "`if_short: repeat` or `if_short: all`",
            )
        if wanted == 0:
            raise document.error(where, f"its fraction of `{dataset.name}` is no image. Raise it")
        distinct = min(wanted, available)
        return cls(
            source, dataset, seed, distinct, distinct if source.if_short == "all" else wanted
        )

    def thinned(self, count: int, seed: int) -> "DrawnSource":
        """Returns a copy with only `count` of its images, if it has more."""
        if count >= self.distinct:
            return self
        return replace(self, distinct=count, size=count, thinning=(count / self.distinct, seed))

    def spec(self, total_weight: float) -> SourceSpec:
        source, spec = self.source, self.dataset.whole()
        if source.needs_subset:
            spec = SourceSpec(subset=self.picking or self._subset())
            if self.thinning:
                spec = replace(spec, fraction=self.thinning[0], seed=self.thinning[1])
            elif source.if_short == "repeat" and source.images:
                spec = replace(spec, repeat_to=source.images, seed=self.seed)
        elif self.thinning:  # Under one seed, a smaller fraction lies within a larger one.
            whole = self.dataset.train_images + self.dataset.unlabeled_images
            seed = self.thinning[1] if source.subset_seed is None else self.seed
            spec = replace(spec, fraction=self.distinct / whole, seed=seed)
        elif source.fraction < 1:
            spec = replace(spec, fraction=source.fraction, seed=self.seed)
        if total_weight:
            spec = replace(spec, weight=float(f"{(source.weight or 0) / total_weight:.12g}"))
        return spec

    def _subset(self) -> Step:
        source, seed = self.source, self.seed
        dataset = self.dataset if source.classes else self.dataset.original
        drawn = source.fraction, source.classes, source.images, seed
        labels = {"dataset": source.dataset, "classes": source.classes, "images": source.images}
        spec = SubsetSpec(dataset.input("train"), *drawn, dataset.splits().unlabeled)
        return Step(spec, labels | {"seed": seed}, 1e7 * self.distinct)
