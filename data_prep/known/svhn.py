"""SVHN's cropped digits: MATLAB files whose `X` is (32, 32, 3, N) and whose 10 means 0."""

import numpy as np

from data_prep.class_names import CLASSES
from data_prep.errors import DataError
from data_prep.job import Job, RawSet, Samples, checked_labels, parsing
from data_prep.tree import Entry, Tree


def read_svhn(job: Job, tree: Tree) -> RawSet | None:
    if not tree.find("train_32x32.mat", "test_32x32.mat"):
        return None
    train, test = tree.require("train_32x32.mat"), tree.require("test_32x32.mat")
    return RawSet(CLASSES[job.name], _split(job, "train", train), _split(job, "test", test))


def _split(job: Job, split: str, file: Entry) -> Samples:
    from scipy.io import loadmat

    with parsing(file, "a MATLAB file with `X` and `y`"):
        fields = loadmat(file.path, variable_names=("X", "y"))
        images, labels = fields["X"], fields["y"]
    if images.dtype != np.uint8 or images.shape[:-1] != (32, 32, 3):
        raise DataError(
            f"`X` in {file} is {images.dtype} {images.shape}, not uint8 (32, 32, 3, N). "
            "Download SVHN's cropped digits."
        )
    digits = checked_labels(file, labels, images.shape[-1], 0, 10) % 10
    return job.collect(f"Reading {split}", [(images.transpose(3, 0, 1, 2), digits)], len(digits))
