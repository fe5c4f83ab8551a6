"""The 1,797 handwritten 8 x 8 digits that come with scikit-learn."""

from data_prep.job import Job, RawSet
from data_prep.names import CLASSES
from data_prep.pixels import to_uint8


def read_digits(job: Job) -> RawSet:
    from sklearn.datasets import load_digits

    digits = load_digits()
    batch = to_uint8(digits.images, white=16), digits.target
    return RawSet(CLASSES[job.name], job.collect("Reading", [batch], len(digits.target)), None)
