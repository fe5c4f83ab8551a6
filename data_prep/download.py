"""Where a known set's files come from when the user names none."""

import contextlib
import io
import socket
from pathlib import Path

from data_prep.catalog import KNOWN
from data_prep.errors import DataError
from data_prep.job import Job

DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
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


def fetch(job: Job, downloads: Path) -> Path:
    """A path to read the set from. torchvision skips files that `downloads` already holds."""
    if job.name == "fashion-mnist" and any(DEBIAN_FASHION_MNIST.glob("*-ubyte.gz")):
        return DEBIAN_FASHION_MNIST
    if job.name not in TORCHVISION:
        raise DataError(
            f"{job.name} cannot be downloaded for you: {KNOWN[job.name].manual}, then run "
            f"`tradeoff prepare {job.name} --from PATH`."
        )
    from torchvision import datasets

    class_name, calls, location, page = TORCHVISION[job.name]
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)  # torchvision sets none, so a stall would hang.
    try:
        for done, arguments in enumerate(calls):
            job.progress("Downloading", done, len(calls))
            with contextlib.redirect_stderr(io.StringIO()):  # torchvision's own progress bar
                getattr(datasets, class_name)(str(downloads), download=True, **arguments)
    except Exception as error:  # torchvision passes on whatever urllib and its unpackers raise.
        reason = " ".join(str(error).split())
        raise DataError(
            f"Cannot download {job.name} into {downloads}: {reason}. Get the files from {page}, "
            f"then run `tradeoff prepare {job.name} --from PATH`."
        ) from error
    finally:
        socket.setdefaulttimeout(timeout)
    job.progress("Downloading", len(calls), len(calls))
    return downloads / location
