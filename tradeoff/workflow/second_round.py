"""Picking more images to label, by the model that a sweep has chosen."""

import numpy as np
import torch

from tradeoff.deploy.choice import chosen_model
from tradeoff.deploy.heads import HEADS
from tradeoff.deploy.predict import feature_reader
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.evaluation.herding import herd
from tradeoff.observer import Observer
from tradeoff.seeding import permutation
from tradeoff.store.betons import read_images
from tradeoff.store.datasets import Dataset

MOST_READ, MOST_LABELLED = 4000, 2000
"""Of the unlabeled and the labelled images, which the model must run over."""


def picks_of_choice(
    survey: Survey, dataset: Dataset, rows: np.ndarray, count: int, observer: Observer
) -> np.ndarray:
    """Picks among these unlabeled rows, to cover the images of which the model is least sure.

    This is MaxHerding on the model's own features, with each image weighted by the model's doubt
    about it (Bae et al.'s uncertainty herding).
    """
    if survey.sweep.tasks[:1] != (dataset.name,):
        raise InputError(f"The target of `{survey.sweep.name}` is not `{dataset.name}`.")
    classifier = chosen_model(survey, observer).classifier
    features_of = feature_reader(classifier, survey.sweep.runtime.precision)

    def read(split: str, rows: np.ndarray) -> torch.Tensor:
        found, done = [], 0
        for images in read_images(survey.store, dataset, split, rows):
            found.append(features_of(torch.tensor(images)))
            observer.count(f"Reading the {split} images", done := done + len(images), len(rows))
        return torch.cat(found)

    rows = np.sort(rows[permutation(len(rows), 0, "second round")[: max(MOST_READ, 2 * count)]])
    num_labelled = dataset.manifest.splits["train"].num_images
    labelled = np.sort(permutation(num_labelled, 0, "second round")[:MOST_LABELLED])
    features = read("unlabeled", rows)
    head = HEADS[dataset.manifest.label_kind]
    doubt = head.doubt(classifier.layer(features).detach(), classifier.offset).numpy()
    return rows[herd(features.numpy(), read("train", labelled).numpy(), count, doubt)]
