"""What a prepared data set holds. Written as `manifest.json` beside its betons."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from data_prep.catalog import is_stretched
from data_prep.label_kinds import CLASSES

MANIFEST = "manifest.json"
COPIES = "copies.json"
ADDED_LABELS, LOST_LABELS = "added-labels.json", "labels-not-kept.csv"
CONTACT_SHEET = "contact-sheet.png"


@dataclass(frozen=True)
class File:
    """A file in some folder, with what it takes to tell that it is whole."""

    name: str
    num_bytes: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "File":
        with path.open("rb") as stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        return cls(path.name, path.stat().st_size, sha256)


@dataclass(frozen=True)
class Split:
    beton: File
    num_images: int
    digest: str
    """SHA-256 of the pixels, the labels, and a labelled `train`'s groups. Keys depend on it."""
    class_counts: tuple[int, ...]
    """Images in each class. Empty when the split is unlabeled."""
    groups: File | None = None
    """An `.npy` with, for each image, its group: a track, a patient, an original's copies.

    A group's number is the index of its first image. For `unlabeled`, which may share groups with
    `train`, that is counted through `train` and on.
    """
    paths: File | None = None
    """A JSON list of each image's file, or its array and row."""
    earliest_rows: File | None = None
    """An `.npy` with each image's row in `train` followed by `unlabeled` of `same_images_as`."""
    label_kind: str = CLASSES
    values: File | None = None
    """For tags or a number, an `.npy` of the labels: [images, names], with NaN for not known.

    The beton's labels and `class_counts` are then those of the strata.
    """

    @property
    def files(self) -> list[File]:
        return [file for file in vars(self).values() if isinstance(file, File)]

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> "Split":
        return cls(
            beton=File(**raw["beton"]),
            num_images=raw["num_images"],
            digest=raw["digest"],
            class_counts=tuple(raw["class_counts"]),
            label_kind=raw.get("label_kind", CLASSES),
            **{
                key: File(**raw[key])
                for key in ("groups", "paths", "earliest_rows", "values")
                if raw.get(key)
            },
        )


@dataclass(frozen=True)
class Manifest:
    name: str
    image_size: int
    classes: tuple[str, ...]
    """The names of the classes, of the tags, or of the number."""
    splits: dict[str, Split]
    """`train`; and where a labelled set has them, `test` and `unlabeled`."""
    notes: tuple[str, ...] = ()
    """What the user should know: unofficial counts, a test split that was made, skipped files."""
    summary: tuple[str, ...] = field(default=(), compare=False)
    """What `prepare` understood: the layout, where labels and splits came from, the values."""
    value_range: tuple[float, ...] | None = None
    bands: tuple[int, ...] | None = None
    """`--range` and `--bands`, with which other images of the same kind must be read."""
    keep_aspect: bool = False
    """Whether the betons hold JPEGs of uneven shapes. `image_size` is then their shorter side."""
    scale: dict[str, Any] = field(default_factory=dict, compare=False)
    """What the whole set's values settled about how each image is read."""
    test_share: float | None = None
    """The share with which `prepare` drew the test split, if it did."""
    same_images_as: str | None = None
    """The earliest other version with the same images in `train` and `unlabeled` together."""
    added_labels: File | None = None
    """A JSON list of the labels that came from `tradeoff label`, and not from the files."""
    stretch: bool = False
    """Whether a model sees each image squeezed to a square, and not its central square."""
    copies_are_settled: bool = False
    """Whether `prepare` has compared the files, grouped all copies, and left out those of test."""

    @property
    def label_kind(self) -> str:
        return self.splits["train"].label_kind

    @property
    def version(self) -> str:
        """Names the folder. It is the digest, unless more is stored than the digest covers."""
        splits = [self.splits[name] for name in sorted(self.splits)]
        if not any(split.paths for split in splits):
            return self.digest
        files = [file and file.sha256 for split in splits for file in (split.groups, split.paths)]
        files += [self.added_labels.sha256] if self.added_labels else []
        return _short_hash([self.digest, files, self.value_range, self.bands, self.scale])

    @property
    def digest(self) -> str:
        """Of the splits' digests and the classes' names."""
        splits = {name: split.digest for name, split in self.splits.items()}
        return _short_hash([splits, self.classes])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> "Manifest":
        # Manifests without `test_share` say it only in their summary.
        drawn = re.search(r"a seeded draw of ([\d.]+)%", " ".join(raw.get("summary", ())))
        return cls(
            name=raw["name"],
            image_size=raw["image_size"],
            classes=tuple(raw["classes"]),
            splits={name: Split.from_json(split) for name, split in raw["splits"].items()},
            notes=tuple(raw["notes"]),
            summary=tuple(raw.get("summary", ())),
            value_range=tuple(raw.get("value_range") or ()) or None,
            bands=tuple(raw.get("bands") or ()) or None,
            keep_aspect=raw.get("keep_aspect", False),
            scale=raw.get("scale", {}),
            test_share=raw.get("test_share", drawn and float(drawn[1]) / 100),
            same_images_as=raw.get("same_images_as"),
            added_labels=File(**raw["added_labels"]) if raw.get("added_labels") else None,
            stretch=raw.get("stretch", is_stretched(raw["name"])),
            copies_are_settled=raw.get("copies_are_settled", False),
        )


def numbered_paths(name: str, split: Split) -> list[str]:
    """What stands for the paths of a split that has none."""
    return [f"{name}/{row}" for row in range(split.num_images)]


def _short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
