"""Fitting and scoring the classifier that an export carries."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from data_prep.catalog import is_stretched
from data_prep.images.values import BYTE, FLOAT, INTEGER, Scale
from data_prep.manifest import Manifest
from tradeoff.engine.execute import Order, Submission, open_job
from tradeoff.engine.graph import Step
from tradeoff.engine.outcomes import Row
from tradeoff.evaluation.budget import ALL_LABELS
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.probes import Prober
from tradeoff.models.model import Model
from tradeoff.report.decision import far_apart
from tradeoff.report.review import Review
from tradeoff.store.betons import read_images
from tradeoff.study.evidence.candidates import sample_sizes
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.features.run import needed
from tradeoff.study.inputs import TaskImages, open_encoder
from tradeoff.study.probe.plan import ProbeSpec
from tradeoff.training.hardware import Hardware


@dataclass(frozen=True)
class Classifier:
    model: Model
    about: dict[str, Any]
    """For the card: its classes, its scores, and how its images were stored."""
    review: Review


def fit_classifier(evidence: Evidence, probe: Step, largest_budget: bool) -> Classifier:
    """On all the labels, or on the first draw of the largest budget.

    It is scored on the test images or, where there are too few to count, on validation.
    """
    survey, target, spec = evidence.survey, evidence.study.tasks[0], cast(ProbeSpec, probe.spec)
    task, dataset, device = target.task, target.dataset.prepared, Hardware.best_available().device
    swept = evidence.first_fit(spec.encoder.key, evidence.budgets[-1], evidence.probe.headline)
    assert task and dataset and swept
    order = Order.of(probe, survey.markers, cpus=1, gpus=0)
    with open_job(order, Submission.of(survey), survey.store, lambda record: None) as job:
        split, encoder = TaskImages.open(job, spec.task).split, open_encoder(job, spec.encoder)
        train = needed(job, spec.task.train, device)
        test = needed(job, spec.task.test, device) if spec.task.test else None
    tested = bool(test) and not sample_sizes(evidence).too_few_left
    budget = evidence.budgets[-1] if largest_budget else ALL_LABELS
    if not largest_budget or not (tested or target.num_validation):
        split = LabelSplit.of(split.labels, task.train.groups, 0 if tested else "folds", split.seed)
    answers = Prober(train, test, split, device).answer("tuned", budget, 0)
    linear, on, held = answers.classifier, "test" if tested else "validation", split.validation_rows
    assert linear and answers.confidences is not None

    def images(positions: np.ndarray) -> np.ndarray:
        rows = ("test", positions) if tested else ("train", held[positions])
        return np.concatenate(list(read_images(survey.store, dataset, *rows)))

    truth, predicted = task.divide(answers.predicted, held)[on]
    review = Review(
        task.classes, truth, predicted, task.divide(answers.confidences, held)[on][1], images
    )
    counts = np.bincount(split.labels[split.draw(budget, 0)])[linear.classes]
    about = {
        "task": task.name,
        "classes": [task.classes[label] for label in linear.classes],
        "class_counts": counts.tolist(),
        "num_labels": int(counts.sum()),
        "readout": list(linear.readout),
        "stages": encoder.stages,
        "num_features": len(linear.weight),
        "scored_on": "cross-validation" if split.cross_validated and not tested else on,
        "num_scored": len(truth),
        "accuracy": truth.score(predicted, "accuracy"),
        "balanced_accuracy": truth.score(predicted, "balanced_accuracy"),
        "calibration_error": review.calibration_error(),
        "test_accuracy": truth.score(predicted, "accuracy") if tested else None,
        "val_accuracy": task.scores(answers.predicted, held)["val_accuracy"]
        or swept.row["val_accuracy"],
        "num_test_left_out": swept.row["num_test_left_out"],
        "cautions": list(_cautions(evidence, swept.row, tested, counts)),
        **_how_stored(dataset.manifest),
    }
    return Classifier(Model(encoder, linear.readout, linear.layer()), about, review)


def _how_stored(manifest: Manifest) -> dict[str, Any]:
    scale = Scale(cast(Any, manifest.value_range), manifest.bands, **manifest.scale)
    kinds = {"bytes": BYTE, "integers": INTEGER, "floats": FLOAT}
    seen = {name: kind for name, kind in kinds.items() if kind in (BYTE, *(scale.spans or [kind]))}
    return {
        "stored_size": manifest.image_size,
        "stretch": is_stretched(manifest.name),
        "keep_aspect": manifest.keep_aspect,
        "range": manifest.value_range,
        "bands": manifest.bands,
        "scale": manifest.scale,
        "black_and_white": {name: scale.span(kind) for name, kind in seen.items()},
    }


def _cautions(evidence: Evidence, swept: Row, tested: bool, counts: np.ndarray) -> Iterator[str]:
    """`swept` is the sweep's row for this encoder with the most labels. `counts` are by class."""
    metric, target = evidence.probe.metric, evidence.study.tasks[0]
    if left_out := swept["num_test_left_out"]:
        yield f"No score counts {left_out:,} test images whose copies are trained on."
    if not tested:
        yield "The scored images also chose the encoder, so the score may be a little high."
    elif target.num_validation:
        yield from far_apart(
            (swept[f"val_{metric}"], swept[metric]), sample_sizes(evidence).effective
        )
    if counts.max() > 2 * counts.min():
        yield (
            "Its confidences take all classes for equally common. Where a class is as rare as in "
            "these labels, that answer is right less often than its confidence says."
        )
    if swept["collapsed"]:
        yield "This encoder collapsed during pre-training."
