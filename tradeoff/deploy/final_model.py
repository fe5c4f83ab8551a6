"""Fitting and scoring the model that an export carries."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from data_prep.catalog import is_stretched
from data_prep.manifest import Manifest
from tradeoff.engine.execute import Order, Submission, open_job
from tradeoff.engine.graph import Step
from tradeoff.engine.outcomes import Row
from tradeoff.evaluation.budget import ALL_LABELS
from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.fit import fit
from tradeoff.evaluation.labels import LabelSplit, Validation
from tradeoff.models.classifier import Classifier
from tradeoff.report.decision import far_apart
from tradeoff.report.review import Review
from tradeoff.store.betons import read_images
from tradeoff.study.evidence.candidates import sample_sizes
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.inputs import TaskImages
from tradeoff.study.probe.plan import ProbeSpec
from tradeoff.study.probe.run import candidate, open_frozen
from tradeoff.training.hardware import Hardware


@dataclass(frozen=True)
class FinalModel:
    classifier: Classifier
    about: dict[str, Any]
    """For the card: its classes, its scores, and how its images were stored."""
    review: Review


def fit_final_model(
    evidence: Evidence, step: Step, swept: Row, evaluation: str, largest_budget: bool
) -> FinalModel:
    """Fits the step's candidate to all the labels, or to the first draw of the largest budget.

    It is scored on the test images or, where there are too few to count, on validation. `swept` is
    the step's row of results with the most labels.
    """
    survey, target, spec = evidence.survey, evidence.study.tasks[0], cast(ProbeSpec, step.spec)
    task, dataset, device = target.task, target.dataset.prepared, Hardware.best_available().device
    assert task and dataset
    tested = bool(spec.task.test) and not sample_sizes(evidence).too_few_left
    budget = evidence.budgets[-1] if largest_budget else ALL_LABELS
    order = Order.of(step, survey.markers, cpus=1, gpus=0)
    with open_job(order, Submission.of(survey), survey.store, lambda record: None) as job:
        images = TaskImages.open(job, spec.task)
        split = images.split
        if not largest_budget or not (tested or target.num_validation):
            # Folds cost no label. They score a model with no test split, and calibrate a plain one.
            needs_folds = split.cross_validated or not tested or evaluation != "tuned"
            validation: Validation = "folds" if needs_folds else 0
            split = LabelSplit.of(split.strata, task.train.groups, validation, split.seed)
        frozen = open_frozen(spec, job, replace(images, split=split), device)
        fitted = fit(candidate(frozen, evaluation), split, budget, 0)
        classifier = fitted.model.classifier()
    on, held = "test" if tested else "validation", split.validation_rows

    def scored_images(positions: np.ndarray) -> np.ndarray:
        rows = ("test", positions) if tested else ("train", held[positions])
        return np.concatenate(list(read_images(survey.store, dataset, *rows)))

    (truth, predicted), (_, confidences) = (task.divide(x, held)[on] for x in fitted.answers)
    review = Review(task.classes, truth, predicted, confidences, scored_images)
    present, scores = cast(Classes, task.train).present, task.scores(fitted.answers.predicted, held)
    counts = np.bincount(task.train.targets(split.draw(budget, 0)))
    about = {
        "task": task.name,
        "evaluation": evaluation,
        "classes": [task.classes[label] for label in present],
        "class_counts": counts.tolist(),
        "num_labels": int(counts.sum()),
        "scored_on": "cross-validation" if split.cross_validated and not tested else on,
        "num_scored": len(truth),
        **{metric: truth.score(predicted, metric) for metric in truth.metrics},
        "calibration_error": review.calibration_error(),
        "test_accuracy": scores["accuracy"] if tested else None,
        "val_accuracy": scores["val_accuracy"],
        "num_test_left_out": scores["num_test_left_out"],
        "cautions": list(_cautions(evidence, swept, tested)),
        **_how_stored(dataset.manifest),
    }
    return FinalModel(classifier, about, review)


def _how_stored(manifest: Manifest) -> dict[str, Any]:
    return {
        "stored_size": manifest.image_size,
        "stretch": is_stretched(manifest.name),
        "keep_aspect": manifest.keep_aspect,
        "range": manifest.value_range,
        "bands": manifest.bands,
        "scale": manifest.scale,
    }


def _cautions(evidence: Evidence, swept: Row, tested: bool) -> Iterator[str]:
    metric, target = evidence.probe.metric, evidence.study.tasks[0]
    if left_out := swept["num_test_left_out"]:
        yield f"No score counts {left_out:,} test images whose copies are trained on."
    if not tested:
        yield "The scored images also chose the encoder, so the score may be a little high."
    elif target.num_validation:
        scores = swept[f"val_{metric}"], swept[metric]
        yield from far_apart(scores, sample_sizes(evidence).effective)
    if swept["collapsed"]:
        yield "This encoder collapsed during pre-training."
