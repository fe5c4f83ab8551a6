"""The chosen model in detail."""

import numpy as np

from tradeoff.report.content import Section
from tradeoff.report.review import details_in_words
from tradeoff.report.reviews import REVIEWS
from tradeoff.store.betons import read_images
from tradeoff.study.evidence.candidates import decisions
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.scoring import load_predictions

TITLE = "The choice in detail"


def closer_look(evidence: Evidence) -> Section:
    choice, budget = decisions(evidence)[-1].choice, evidence.budgets[-1]
    fit = choice and evidence.first_fit(choice.keys[0], budget, choice.evaluation, choice.axes)
    store, dataset = evidence.survey.store, evidence.study.tasks[0].dataset.prepared
    if not choice or not fit or not dataset:
        return Section(TITLE)

    tested = evidence.scored_on == "test"
    split = "test" if tested else "train"
    paths = store.datasets.paths(dataset, split)
    rows = (
        np.arange(len(paths)) if tested else load_predictions(store, fit.marker)["validation_rows"]
    )

    def images(positions: np.ndarray) -> np.ndarray:
        return np.concatenate(list(read_images(store, dataset, split, rows[positions])))

    truth, predicted = evidence.answers(fit)
    assert predicted is not None
    confidences = evidence.answers(fit, "confidences")[1]
    classes, files = dataset.manifest.classes, [paths[row] for row in rows]
    review = REVIEWS[truth.kind](classes, truth, predicted, confidences, images, files)
    text = (
        f"This is {choice.title} at {evidence.describe(budget)} on the {evidence.scored_on} "
        "images. It shows one fitted model (the first seed and label draw), so its scores can "
        "differ from the means elsewhere in this report."
    )
    return Section(
        TITLE,
        [" ".join([text, *details_in_words(truth.details(predicted))])],
        review.figures(),
        review.tables(),
    )
