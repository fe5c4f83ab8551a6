"""Fitting and scoring the model that an export carries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from data_prep.manifest import Manifest
from tradeoff.engine.execute import Order, Submission, open_job
from tradeoff.engine.job import Job
from tradeoff.engine.outcomes import Row
from tradeoff.errors import InputError
from tradeoff.evaluation.budget import ALL_LABELS, Budget
from tradeoff.evaluation.fit import fit
from tradeoff.evaluation.labels import LabelSplit, Validation
from tradeoff.evaluation.task import Answers
from tradeoff.evaluation.ways import WAYS
from tradeoff.models.classifier import Classifier
from tradeoff.report.intervals import estimate
from tradeoff.report.results import Fit
from tradeoff.report.review import Review
from tradeoff.report.reviews import REVIEWS
from tradeoff.report.verdict import far_apart
from tradeoff.store.betons import read_images
from tradeoff.study.evidence.candidates import sample_sizes
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.finetune.run import stored_model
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
    fitted_on: Callable[[], Iterator[np.ndarray]]
    """Reads the labelled images that it was fitted on."""


class Scored(NamedTuple):
    classifier: Classifier
    answers: Answers
    """For the test images, and then for the split's validation images."""
    split: LabelSplit
    budget: Budget


def final_model(
    evidence: Evidence, swept: Fit, evaluation: str, largest_budget: bool, optimism: float
) -> FinalModel:
    """Makes the model of a candidate, whose fit with the sweep's most labels is `swept`.

    It is scored on the test images. Where those are too few to count, it is scored on validation,
    and the `optimism` of that score is taken off.
    """
    survey, target, metric = evidence.survey, evidence.study.tasks[0], evidence.probe.metric
    task, dataset = target.task, target.dataset.prepared
    assert task and dataset
    tested = bool(target.spec.test) and not sample_sizes(evidence).too_few_left
    step = next(step for step in survey.graph.steps if step.key == swept.marker.key)
    order = Order.of(step, survey.markers, cpus=1, gpus=0)
    with open_job(order, Submission.of(survey), survey.store, lambda record: None) as job:
        images = TaskImages.open(job, target.spec)
        if step.kind == "finetune":
            classifier, answers = stored_model(job, swept.marker)
            scored = Scored(classifier, answers, images.split, evidence.budgets[-1])
        else:
            spec = cast(ProbeSpec, step.spec)
            scored = _fit_again(evidence, spec, job, images, evaluation, largest_budget, tested)
    classifier, answers, split, budget = scored
    on, held = "test" if tested else "validation", split.validation_rows

    def scored_images(positions: np.ndarray) -> np.ndarray:
        rows = ("test", positions) if tested else ("train", held[positions])
        return np.concatenate(list(read_images(survey.store, dataset, *rows)))

    (truth, predicted), (_, confidences) = (task.divide(x, held)[on] for x in answers)
    if not len(truth.scored):
        raise InputError(f"The {on} images of `{task.name}` are too alike to score. Label more.")
    review = REVIEWS[truth.kind](task.classes, truth, predicted, confidences, scored_images)
    present, scores = task.train.present, task.scores(answers.predicted, held)
    labelled = split.draw(budget, 0)
    counts = task.train.label_counts(labelled)
    stated = {m: estimate(truth, predicted, m, None if tested else optimism) for m in truth.metrics}
    about = {
        "task": task.name,
        "evaluation": evaluation,
        "label_kind": truth.kind,
        "classes": [task.classes[label] for label in present],
        "class_counts": counts.tolist(),
        "num_labels": len(labelled),
        "scored_on": "cross-validation" if split.cross_validated and not tested else on,
        "num_scored": len(truth),
        "unscored_classes": task.unscored(truth),
        "metric": metric,
        "precision": "fp32" if survey.sweep.runtime.precision == "fp32" else "auto",
        **{name: each.score for name, each in stated.items()},
        **truth.details(predicted),
        "interval": [stated[metric].low, stated[metric].high],
        "optimism": 0 if tested else optimism,
        "calibration_error": review.calibration_error(),
        "test_accuracy": scores.get("accuracy") if tested else None,
        "val_accuracy": scores.get("val_accuracy"),
        "num_test_left_out": scores["num_test_left_out"],
        "cautions": list(_cautions(evidence, swept.row, tested)),
        **_how_stored(dataset.manifest),
    }
    fitted_on = partial(read_images, survey.store, dataset, "train", labelled)
    return FinalModel(classifier, about, review, fitted_on)


def _fit_again(
    evidence: Evidence,
    spec: ProbeSpec,
    job: Job,
    images: TaskImages,
    evaluation: str,
    largest_budget: bool,
    tested: bool,
) -> Scored:
    """Fits a probe to all the labels, or to the first draw of the largest budget."""
    split, target = images.split, evidence.study.tasks[0]
    assert target.task is not None
    if not largest_budget or not (tested or target.num_validation):
        # Folds cost no label. They score a model with no test split, and calibrate a plain probe.
        needs_folds = split.cross_validated or not tested or not WAYS[evaluation].reads_readouts
        validation: Validation = "folds" if needs_folds else 0
        split = LabelSplit.of(split.strata, target.task.train.groups, validation, split.seed)
    device = Hardware.best_available().device
    frozen = open_frozen(
        spec, job, replace(images, split=split), device, whole=split is not images.split
    )
    budget = evidence.budgets[-1] if largest_budget else ALL_LABELS
    fitted = fit(candidate(frozen, evaluation), split, budget, 0)
    return Scored(fitted.model.classifier(), fitted.answers, split, budget)


def _how_stored(manifest: Manifest) -> dict[str, Any]:
    return {
        "stored_size": manifest.image_size,
        "stretch": manifest.stretch,
        "keep_aspect": manifest.keep_aspect,
        "range": manifest.value_range,
        "bands": manifest.bands,
        "scale": manifest.scale,
    }


def _cautions(evidence: Evidence, swept: Row, tested: bool) -> Iterator[str]:
    metric, target = evidence.probe.metric, evidence.study.tasks[0]
    if left_out := swept["num_test_left_out"]:
        yield f"No score counts {left_out:,} test images whose copies are trained on."
    if tested and target.num_validation:
        scores = swept[f"val_{metric}"], swept[metric]
        yield from far_apart(scores, sample_sizes(evidence).effective, metric)
    if not tested and target.dataset.unlabeled_images and not evidence.typicalities:
        yield (
            "If the labelled images were picked, as by `suggest`, they may be easier than the "
            "rest, and this score does not allow for that. Check it with `tradeoff score`."
        )
    if swept["collapsed"]:
        yield "This encoder collapsed during pre-training."
