"""The `subset` step: some classes or images of a data set, as a compact beton."""

import tempfile

import numpy as np

from data_prep.beton import write_split
from tradeoff.data.order import source_rows
from tradeoff.steps.inputs import open_split
from tradeoff.steps.job import Job, Outcome
from tradeoff.sweep.contrastive.outputs import SUBSET

CHUNK = 4096


def run(job: Job) -> Outcome:
    source, _ = open_split(job, job.settings["data"])
    rows = source_rows(source.labels, **{k: v for k, v in job.settings.items() if k != "data"})
    labels, size = source.labels[rows], source.image_size
    with tempfile.TemporaryFile() as scratch:
        images = np.memmap(scratch, np.uint8, "w+", shape=(len(rows), size, size, 3))
        for start in range(0, len(rows), CHUNK):
            images[start : start + CHUNK] = source.read(rows[start : start + CHUNK])
        write_split(job.out / SUBSET, images, labels, int(source.labels.max()) + 1)
    classes = np.unique(labels[labels >= 0]).tolist()
    counts = {"distinct_images": len(rows), "num_classes": len(classes)}
    return Outcome(info=counts | {"classes": classes}, metrics=counts)
