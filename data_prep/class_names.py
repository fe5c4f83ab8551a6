"""The known sets' class names in label order, and which set a path is named after."""

import re
import string
from collections.abc import Sequence

_DIGITS = tuple(string.digits)
_CIFAR10 = "airplane automobile bird cat deer dog frog horse ship truck"
_CIFAR100 = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus
    butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab
    crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo keyboard
    lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain mouse mushroom
    oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy porcupine
    possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper snail snake
    spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger tractor
    train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""
_FASHION = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"
_GTSRB = """
    limit_20 limit_30 limit_50 limit_60 limit_70 limit_80 end_of_limit_80 limit_100 limit_120
    no_passing no_passing_trucks priority_at_junction priority_road yield stop no_vehicles no_trucks
    no_entry caution curve_left curve_right double_curve bumpy_road slippery_road road_narrows
    road_work traffic_signals pedestrians children bicycles ice_or_snow wild_animals end_of_limits
    turn_right turn_left ahead_only ahead_or_right ahead_or_left keep_right keep_left roundabout
    end_of_no_passing end_of_no_passing_trucks
"""

CLASSES: dict[str, tuple[str, ...]] = {
    "cifar10": tuple(_CIFAR10.split()),
    "cifar100": tuple(_CIFAR100.split()),
    "cinic10": tuple(_CIFAR10.split()),
    "svhn": _DIGITS,
    "gtsrb": tuple(_GTSRB.split()),
    "gtsrb-balanced": tuple(_GTSRB.split()),
    "mnist": _DIGITS,
    "fashion-mnist": tuple(_FASHION.split(",")),
    "emnist-digits": _DIGITS,
    "emnist-letters": tuple(string.ascii_lowercase),
    "digits": _DIGITS,
    "random-pixels": (),
}
"""ImageNet32 is absent: its files carry only numbers."""

_FAMILIES = re.compile(r"fashion|[efkq]?mnist|cifar-?10+|cinic|svhn|gtsrb|imagenet")
MNIST_FAMILIES = ("mnist", "fashion", "emnist", "kmnist", "qmnist")


def family(path_parts: Sequence[str]) -> str | None:
    """The set that the innermost telling part of a path names: `fashion` for FashionMNIST/raw."""
    for part in reversed(path_parts):
        text = re.sub(r"[\s_]", "-", part.lower()).replace("fmnist", "fashion")
        found = {word.replace("-", "") for word in _FAMILIES.findall(text)}
        if "fashion" in found:
            found.discard("mnist")
        if len(found) == 1:
            return found.pop()
    return None


def official_labels(name: str, folders: Sequence[str]) -> list[int] | None:
    """The label that each class folder stands for, if all are this set's names or numbers."""
    classes = CLASSES.get(name, ())
    by_name = {_letters(text): label for label, text in enumerate(classes)}
    if all(_letters(folder) in by_name for folder in folders):
        return [by_name[_letters(folder)] for folder in folders]
    if not all(folder.isdecimal() for folder in folders):
        return None
    labels = [int(folder) for folder in folders]
    if name == "svhn":
        labels = [0 if label == 10 else label for label in labels]
    if name == "emnist-letters" and 0 not in labels:
        labels = [label - 1 for label in labels]
    return labels if max(labels) < len(classes) else None


def in_order(classes: set[str]) -> tuple[str, ...]:
    """Numbers by value, and other names as torchvision's ImageFolder sorts them."""
    if all(re.fullmatch(r"-?\d{1,18}", name) for name in classes):
        return tuple(sorted(classes, key=lambda name: (int(name), name)))
    return tuple(sorted(classes))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())
