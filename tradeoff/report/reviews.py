"""The review that suits each kind of label."""

from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.number import Number
from tradeoff.evaluation.tags import Tags
from tradeoff.report.review import Review
from tradeoff.report.review_classes import ClassReview
from tradeoff.report.review_values import NumberReview, TagReview

REVIEWS: dict[str, type[Review]] = {
    Classes.kind: ClassReview,
    Tags.kind: TagReview,
    Number.kind: NumberReview,
}
