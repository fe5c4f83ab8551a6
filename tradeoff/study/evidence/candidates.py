"""Every probed encoder as a candidate, the decision among them, and its part of the report."""

from itertools import compress

from tradeoff.evaluation.budget import Budget
from tradeoff.report.content import Section, Table
from tradeoff.report.decision import Candidate, Decision, SampleSizes, decide, paragraphs
from tradeoff.report.intervals import INTERVALS
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.evidence.lookup import Evidence

METHOD = (
    "The choice has the highest validation score of all the encoders that are finished and did not "
    "collapse. Given weights that are also scored on more pixels must lead by a standard error. "
    "The choice is clear when its interval against every other lies above zero. " + INTERVALS
)


def candidates(evidence: Evidence, budget: Budget, distinct: bool = True) -> list[Candidate]:
    """The entries of every panel. References come first, so that they win a tie."""
    found: dict[object, Candidate] = {}
    starts = {panel.start.identity for panel in evidence.panels if panel.start}
    for kind in ("references", "mixtures"):
        for panel in evidence.panels:
            for entry in getattr(panel, kind):
                ambiguous = kind == "mixtures" or (entry.identity in starts and len(starts) > 1)
                title = f"`{entry.name}`{evidence.where(panel) if ambiguous else ''}"
                scores = evidence.target(entry, budget)
                keys = [plan.step.key for plan in compress(entry.encoders, scores.finished)]
                shrunk = _is_shrunk(entry.encoders[0], evidence)
                candidate = Candidate(entry.name, title, kind == "mixtures", scores, keys, shrunk)
                found.setdefault(entry.identity if distinct else entry, candidate)
    return list(found.values())


def _is_shrunk(plan: EncoderPlan, evidence: Evidence) -> bool:
    """Whether it is given weights, which one of `encoders` has at a size nearer to their own."""
    return plan.weights is not None and any(
        other.weights == plan.weights
        and plan.image_size < other.image_size <= other.backbone.image_size
        for other in evidence.study.outside
    )


def sample_sizes(evidence: Evidence) -> SampleSizes:
    target = evidence.study.tasks[0]
    num_test = len(target.task.test) if target.task else target.dataset.test_images
    left_out = target.dataset.test_images - num_test
    metric = evidence.probe.metric
    effective = (
        target.effective_validation_size,
        target.task.test.effective_size(metric) if target.task else num_test,
    )
    return SampleSizes(
        target.num_validation, target.validation_groups, num_test, left_out, metric, effective
    )


def decisions(evidence: Evidence) -> list[Decision]:
    """One for each of the target's budgets."""
    sizes = sample_sizes(evidence)
    return [
        decide(evidence.num_labels(b), candidates(evidence, b), sizes) for b in evidence.budgets
    ]


def section(evidence: Evidence, made: list[Decision]) -> Section:
    rows = []
    for found in made:
        for each in [found.choice, *found.gaps] if found.choice else ():
            cells = found.gaps[each].cells() if each in found.gaps else [""] * 3
            scores = [f"{100 * s:.1f}" for s in (each.scores.validation_mean, each.scores.mean)]
            scores[1] *= bool(found.sizes.num_test)
            rows.append([f"{found.num_labels:,}", each.title.replace("`", ""), *scores, *cells])
    header = ["labels", "encoder", "validation", "test", "behind the choice", "95% from", "95% to"]
    table = Table("decision", "Every encoder against the choice, %", header, rows, METHOD)
    return Section("Decision", [*paragraphs(made), _cost(evidence)], tables=[table])


def _cost(evidence: Evidence) -> str:
    chosen = f"The choice rests on {evidence.study.tasks[0].num_validation:,} validation images."
    ran = [marker.ran for marker in evidence.survey.markers.values() if marker.kind == "pretrain"]
    on_gpus = any(not run.get("device", "CPU").startswith("CPU") for run in ran)
    hours = sum(run["seconds"] * run.get("gpus" if on_gpus else "cpus", 0) for run in ran) / 3600
    spent = f"{hours:{',.2f' if hours >= 0.01 else '.1g'}} {'GPU' if on_gpus else 'CPU'} hours"
    return f"{chosen} Pre-training took {spent}." if ran else chosen
