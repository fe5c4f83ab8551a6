"""What a prepared data set holds. Written as `manifest.json` beside its betons."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

MANIFEST = "manifest.json"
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
    """SHA-256 of the pixels, labels and groups: not of file names, class names or beton bytes."""
    class_counts: tuple[int, ...]
    """Images in each class. Empty when the split is unlabeled."""
    groups: File | None = None
    """An `.npy` with, for each image, its group: a track, a patient, an original's copies."""

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> "Split":
        return cls(
            beton=File(**raw["beton"]),
            num_images=raw["num_images"],
            digest=raw["digest"],
            class_counts=tuple(raw["class_counts"]),
            groups=File(**raw["groups"]) if raw["groups"] else None,
        )


@dataclass(frozen=True)
class Manifest:
    name: str
    image_size: int
    classes: tuple[str, ...]
    splits: dict[str, Split]
    """`train`; `test` unless the set has no labels; and `unlabeled`, if a labelled set has more."""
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

    @property
    def digest(self) -> str:
        """Names this version of the data set."""
        splits = {name: split.digest for name, split in self.splits.items()}
        text = json.dumps([splits, self.classes], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> "Manifest":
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
        )
