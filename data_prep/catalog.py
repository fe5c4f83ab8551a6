"""The data sets known by name, and their official sizes. Needs only the standard library."""

import re
import shlex
import unicodedata
from dataclasses import dataclass

MIN_IMAGE_SIZE = 8
MAX_IMAGE_SIZE = 512
"""An image must fit one of FFCV's pages, and the smallest of those holds 836 x 836 pixels."""


@dataclass(frozen=True)
class KnownSet:
    train_images: int
    test_images: int
    num_classes: int
    image_size: int
    manual: str | None = None
    """Where to get the files, when `prepare` cannot fetch them itself."""
    largest_class: int | None = None
    """An upper bound on a class's training images, where a study draws classes."""


KNOWN = {
    "cifar10": KnownSet(50_000, 10_000, 10, 32),
    "cifar100": KnownSet(50_000, 10_000, 100, 32),
    "cinic10": KnownSet(
        90_000, 90_000, 10, 32, "download CINIC-10.tar.gz from Edinburgh DataShare"
    ),
    "svhn": KnownSet(73_257, 26_032, 10, 32),
    "gtsrb": KnownSet(39_209, 12_630, 43, 32),
    "gtsrb-balanced": KnownSet(107_500, 10_000, 43, 32),
    "imagenet32": KnownSet(
        1_281_167,
        50_000,
        1000,
        32,
        "register at image-net.org and download the 32 x 32 train and validation archives",
        largest_class=1300,
    ),
    "mnist": KnownSet(60_000, 10_000, 10, 28),
    "fashion-mnist": KnownSet(60_000, 10_000, 10, 28),
    "emnist-digits": KnownSet(240_000, 40_000, 10, 28),
    "emnist-letters": KnownSet(124_800, 20_800, 26, 28),
    "digits": KnownSet(1438, 359, 10, 28),
    "random-pixels": KnownSet(10_000, 0, 0, 32),
}

EXPECTED = KNOWN | {
    "eurosat": KnownSet(
        *(21_600, 5_400, 10, 64),
        "get the RGB images from https://github.com/phelber/eurosat, and add `--size 64` to what"
        " follows",
    )
}
"""What a sweep can be planned on before it is prepared. These others are read as a user's own."""

OVERLAPS: dict[tuple[str, str], str] = {
    ("emnist-digits", "mnist"): (
        "EMNIST and MNIST were both drawn from NIST's handwritten digits and processed "
        "differently, so EMNIST's training images probably include many of MNIST's test digits."
    ),
    ("mnist", "emnist-digits"): (
        "MNIST and EMNIST were both drawn from NIST's handwritten digits and processed "
        "differently, so MNIST's training images probably include some of EMNIST's test digits."
    ),
    ("cifar10", "cinic10"): (
        "CINIC-10's test split holds 10,000 images that were taken from CIFAR-10's training split."
    ),
    ("imagenet32", "cinic10"): (
        "Most of CINIC-10's test images are ImageNet photographs, shrunk as ImageNet32's were, "
        "so ImageNet32's training images probably include some of them."
    ),
}
"""By (source, task): why the source's training images probably hold the task's test images.

CINIC-10 as a source for CIFAR-10 is safe: all of CIFAR-10's test images are in its test split.
"""


def canonical_name(text: str) -> str:
    """`CIFAR-10` and `Fashion_MNIST` as the catalog spells them; any other name in lower case.

    Accents are composed and spaces are single, so that a name is the same however it was typed.
    """
    known = {bare_name(name): name for name in KNOWN}
    return known.get(bare_name(text), unicodedata.normalize("NFC", " ".join(text.lower().split())))


def is_stretched(name: str) -> bool:
    """GTSRB's frames are cut around the sign, so a centre crop would lose part of it."""
    return name in ("gtsrb", "gtsrb-balanced")


def prepare_command(name: str) -> str:
    """As a user can paste it into a shell."""
    return shlex.join(["tradeoff", "prepare", name])


def bare_name(text: str) -> str:
    """Without the case, spaces, hyphens and underscores in which spellings differ."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", text.lower()))
