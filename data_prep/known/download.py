"""Where a known set's files come from when the user names none."""

import contextlib
import io
import socket
import sys
from pathlib import Path

from filelock import FileLock

from data_prep.catalog import KNOWN
from data_prep.errors import DataError
from data_prep.job import Job, NoSpaceError, RawSet
from data_prep.known.read import read_known
from data_prep.temporary import scratch

DEBIAN_FASHION_MNIST = [Path(root, "share/datasets/fashion-mnist") for root in ("/usr", sys.prefix)]
"""Where Debian's package puts it, and where `make` unpacks that package when it has no root."""
TIMEOUT_SECONDS = 60

_BY_FLAG = ({"train": True}, {"train": False})
_BY_NAME = ({"split": "train"}, {"split": "test"})
_GTSRB = ("GTSRB", _BY_NAME, "gtsrb", "benchmark.ini.rub.de")
_EMNIST_PAGE = "nist.gov/itl/products-and-services/emnist-dataset"
TORCHVISION: dict[str, tuple[str, tuple[dict, ...], str, str]] = {
    "cifar10": ("CIFAR10", _BY_FLAG, "cifar-10-batches-py", "cs.toronto.edu/~kriz/cifar.html"),
    "cifar100": ("CIFAR100", _BY_FLAG, "cifar-100-python", "cs.toronto.edu/~kriz/cifar.html"),
    "svhn": ("SVHN", _BY_NAME, "train_32x32.mat", "ufldl.stanford.edu/housenumbers"),
    "gtsrb": _GTSRB,
    "gtsrb-balanced": _GTSRB,
    "mnist": ("MNIST", _BY_FLAG, "MNIST", "github.com/cvdfoundation/mnist"),
    "fashion-mnist": (
        "FashionMNIST",
        _BY_FLAG,
        "FashionMNIST",
        "github.com/zalandoresearch/fashion-mnist",
    ),
    "emnist-digits": ("EMNIST", ({"split": "digits"},), "EMNIST", _EMNIST_PAGE),
    "emnist-letters": ("EMNIST", ({"split": "letters"},), "EMNIST", _EMNIST_PAGE),
}
"""torchvision's class, its arguments for each download, where it puts the set, the set's page."""


def read_download(job: Job, downloads: Path) -> RawSet:
    """Reads the copy in `downloads`, after fetching it if it is absent or cannot be read."""
    for folder in DEBIAN_FASHION_MNIST if job.name == "fashion-mnist" else ():
        if any(folder.glob("*-ubyte.gz")):
            return read_known(job, folder)
    if job.name not in TORCHVISION:
        raise DataError(
            f"{job.name} cannot be downloaded for you: {KNOWN[job.name].manual}, then run "
            f"`tradeoff prepare {job.name} --from PATH`."
        )
    location = downloads / TORCHVISION[job.name][2]
    if location.exists():
        # torchvision trusts whatever is there, so it would never mend a broken copy.
        try:
            return read_known(job, location)
        except NoSpaceError:
            raise
        except DataError:
            job.notes.clear()
            job.summary.clear()
    try:
        downloads.mkdir(parents=True, exist_ok=True)
        with scratch(downloads) as partial:
            _download(job, partial)
            with FileLock(downloads / ".lock"):
                _move_in(partial, downloads)
    except Exception as error:  # torchvision passes on whatever urllib and its unpackers raise.
        reason = " ".join(str(error).split()).rstrip(".")
        raise DataError(
            f"Cannot download {job.name} into {downloads}: {reason}. Try again, or get the files "
            f"from {TORCHVISION[job.name][3]} and run `tradeoff prepare {job.name} --from PATH`."
        ) from error
    return read_known(job, location)


def _move_in(whole: Path, downloads: Path) -> None:
    """By renames, so that an interruption leaves the set either whole or absent."""
    for path in list(whole.iterdir()):
        target = downloads / path.name
        if target.is_dir():
            target.rename(whole / f".replaced-{path.name}")
        path.replace(target)


def _download(job: Job, folder: Path) -> None:
    from torchvision import datasets

    class_name, calls = TORCHVISION[job.name][:2]
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)  # torchvision sets none, so a stall would hang.
    try:
        for done, arguments in enumerate(calls):
            job.progress("Downloading", done, len(calls))
            with contextlib.redirect_stderr(io.StringIO()):  # torchvision's own progress bar
                getattr(datasets, class_name)(str(folder), download=True, **arguments)
    finally:
        socket.setdefaulttimeout(timeout)
    job.progress("Downloading", len(calls), len(calls))
