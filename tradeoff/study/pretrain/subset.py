"""The `subset` step: some classes or images of a data set, as a compact beton."""

import numpy as np

from data_prep.images.photos import ScratchPhotos
from data_prep.images.scratch import CHUNK_BYTES, ScratchImages
from data_prep.output.beton import Images, write_split
from data_prep.temporary import scratch
from tradeoff.data.beton import Joined
from tradeoff.data.order import source_rows
from tradeoff.engine.job import Job, Outcome
from tradeoff.study.inputs import open_splits
from tradeoff.study.sources import SUBSET, SubsetSpec


def run(spec: SubsetSpec, job: Job) -> Outcome:
    source = open_splits(job, spec.data, spec.unlabeled)
    rows = source_rows(source.labels, spec.classes, spec.images, spec.fraction, spec.seed)
    labels = write_subset(job, source, rows)
    classes = np.unique(labels[labels >= 0]).tolist()
    counts = {"distinct_images": len(rows), "num_classes": len(classes)}
    return Outcome(info=counts | {"classes": classes}, metrics=counts)


def write_subset(job: Job, source: Joined, rows: np.ndarray) -> np.ndarray:
    """Returns the labels that it wrote."""
    labels, size = source.labels[rows], source.image_size
    if labels.min() < 0:  # A beton has labels for all its images, or for none.
        labels = np.full_like(labels, -1)
    with scratch() as folder, (folder / "images").open("w+b") as file:
        if source.has_photos:
            images: Images = ScratchPhotos.write(file, map(source.jpeg, rows), size)
        else:
            length = max(1, CHUNK_BYTES // (3 * size**2))
            for start in range(0, len(rows), length):
                file.write(source.read(rows[start : start + length]).data)
            file.flush()
            images = ScratchImages.filling(file.name, size, len(rows))
        write_split(job.out / SUBSET, images, labels, int(source.labels.max()) + 1)
    return labels
