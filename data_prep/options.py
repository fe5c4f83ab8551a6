"""What the flags of `prepare` say about the user's images."""

import re
from dataclasses import dataclass

from data_prep.errors import DataError
from data_prep.images.values import check_range
from data_prep.label_kinds import CLASSES, KINDS

TOP_FOLDER, LAST_FOLDER, SIDECARS = "top-folder", "last-folder", "sidecars"
NO_GROUPS = "none"
PATIENT_COLUMNS = ("patient_id", "patient", "subject_id", "participant_id")


@dataclass(frozen=True)
class Options:
    unlabeled: bool = False
    """Read no labels, and set no images aside."""
    test_share: float | None = None
    """The share of the images in a test split that has to be drawn. With 0, none is."""
    label_column: str | None = None
    """With tags it may be several columns, between commas."""
    label_kind: str | None = None
    """`classes`, `tags` or `number`. By default, what is plain from the labels."""
    labels_from: tuple[str, ...] = ()
    """Tables by name, `sidecars`, `top-folder` or `last-folder`: what to believe."""
    group_by: str | None = None
    """A column, a DICOM tag, a regular expression on the file's name, or NO_GROUPS."""
    range: tuple[float, float] | None = None
    """The values that stand for black and for white."""
    bands: tuple[int, ...] | None = None
    """The bands for red, green and blue, or one for grey. The first band is 1."""
    keep_aspect: bool = False
    """Store whole photographs as JPEGs, and not squares as pixels."""
    crop: bool | None = None
    """Keep only each image's central square. By default, as the set's version before did."""
    keep_copies: bool = False
    """Keep the training and unlabeled images that are copies of test images."""
    exclude: tuple[str, ...] = ()
    """Patterns, as a shell has them, of the files and folders to leave out."""
    no_label: tuple[str, ...] = ()
    """The labels that mean none, in place of the usual spellings."""

    def __post_init__(self) -> None:
        if self.test_share is not None and not 0 <= self.test_share < 1:
            raise DataError(
                f"--test-share is {self.test_share:g}. Give a share between 0 and 1, such as 0.2 "
                "or 20%. To set nothing aside, give 0."
            )
        check_range(self.range)
        if self.label_kind not in (None, CLASSES, *KINDS):
            choices = ", ".join([CLASSES, *KINDS])
            raise DataError(f"--label-kind is `{self.label_kind}`. Choose one of {choices}.")
        if self.bands is not None and (len(self.bands) not in (1, 3) or min(self.bands) < 1):
            raise DataError(
                "--bands takes three bands, for red, green and blue, or one for grey. They are "
                "numbered from 1, as in --bands 4,3,2."
            )
        needing_labels = {"--test-share", "--label-column", "--label-kind"} & set(self.flags)
        if self.unlabeled and needing_labels:
            raise DataError(
                f"--unlabeled reads no labels and draws no split, so {min(needing_labels)} "
                "cannot go with it. Drop one of the two."
            )

    @property
    def flags(self) -> list[str]:
        """The flags that were given."""
        given = (name for name, x in vars(self).items() if x is not False and x not in (None, ()))
        return [f"--{name.replace('_', '-')}" for name in given]

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The columns, keys or arrays that give groups, in order of preference."""
        if self.group_by:
            return () if self.group_by == NO_GROUPS else (self.group_by,)
        return PATIENT_COLUMNS

    @property
    def folder_level(self) -> str | None:
        return next((name for name in self.labels_from if name in (TOP_FOLDER, LAST_FOLDER)), None)


def parse_share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise DataError(f"--test-share is `{text}`. Write it as 0.2 or 20%.") from None


def parse_range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise DataError(f"--range is `{text}`. Write it as LO:HI, such as 0:4095.") from None
    return low, high


def parse_bands(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, re.split(r"[\s,]+", text.strip())))
    except ValueError:
        raise DataError(f"--bands is `{text}`. Write the bands' numbers, such as 4,3,2.") from None
