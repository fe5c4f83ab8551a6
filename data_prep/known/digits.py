"""The 1,797 handwritten 8 x 8 digits that come with scikit-learn."""

from data_prep.class_names import CLASSES
from data_prep.images.values import to_uint8
from data_prep.job import Job, RawSet


def read_digits(job: Job) -> RawSet:
    from sklearn.datasets import load_digits

    job.say("Layout", "scikit-learn's copy")
    job.say("Values", "0 to 16, with 0 black and 16 white")
    digits = load_digits()
    batch = to_uint8(digits.images, white=16), digits.target
    return RawSet(CLASSES[job.name], job.collect("Reading", [batch], len(digits.target)), None)
