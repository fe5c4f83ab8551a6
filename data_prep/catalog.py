"""The data sets known by name, and their official sizes. Needs only the standard library."""

import re
from dataclasses import dataclass

MIN_IMAGE_SIZE = 8
MAX_IMAGE_SIZE = 256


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
}


def canonical_name(text: str) -> str:
    """`CIFAR-10` and `Fashion_MNIST` as the catalog spells them; any other name in lower case."""
    known = {bare_name(name): name for name in KNOWN}
    return known.get(bare_name(text), text.strip().lower())


def bare_name(text: str) -> str:
    """Without the case, spaces, hyphens and underscores in which spellings differ."""
    return re.sub(r"[\s_-]", "", text.lower())
