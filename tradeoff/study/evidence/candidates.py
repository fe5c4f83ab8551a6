"""Each encoder and way to fit as a candidate, the decision among them, and its section."""

from collections.abc import Sequence
from itertools import compress, product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from tradeoff.config.reading import Combination
from tradeoff.evaluation.budget import Budget
from tradeoff.report.choice import RULE, Candidate
from tradeoff.report.content import Section, Table
from tradeoff.report.decision import Decision, SampleSizes, decide
from tradeoff.report.intervals import INTERVALS
from tradeoff.report.scores import Scores
from tradeoff.report.verdict import paragraphs
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Entry
from tradeoff.study.sections.finetune import Finetune

METHOD = (
    f"{RULE} The choice is clear when its interval against every other lies above zero. {INTERVALS}"
)
FINETUNE = "finetune"
PREFERRED = ["self_trained", "tuned", FINETUNE]
"""Under `decide_by: best`, these win a near tie in this order, and before any other."""
TRAINS_WELL_FROM = 1000
"""With so many labels, a network that is trained on them comes first instead."""
FITTED = {"self_trained": "self-trained", FINETUNE: "fine-tuned"}


class Way(NamedTuple):
    evaluation: str
    tune: Combination[Finetune] | None = None


def candidates(
    evidence: Evidence, budget: Budget, distinct: bool = True, ways: Sequence[Way] = ()
) -> list[Candidate]:
    """The entries of every panel under each of `ways`, by default those that the decision ranks.

    References come first, so that they win a tie. With `distinct`, two names of one are one.
    """
    ways = ways or ranked_ways(evidence, budget)
    tunes = [way.tune.value for way in ways if way.tune]
    draws = min([evidence.probe.label_draws, *(t.num_draws(evidence.probe) for t in tunes)])
    starts = {panel.start.identity for panel in evidence.panels if panel.start}
    found: dict[object, Candidate] = {}
    for kind, panel in product(("references", "scratch", "mixtures", "joined"), evidence.panels):
        for entry, way in product(getattr(panel, kind), ways):
            plan = entry.encoders[0]
            if not (evidence.is_finetuned(entry, way.tune) if way.tune else kind != "scratch"):
                continue
            ambiguous = plan.needs_pretraining or (entry.identity in starts and len(starts) > 1)
            title = f"`{entry.name}`{evidence.where(panel) if ambiguous else ''}"
            title += _how_fitted(way) if len(ways) > 1 and kind != "scratch" else ""
            identity = entry.identity if distinct else entry, ways.index(way)
            found.setdefault(identity, _candidate(evidence, entry, title, way, budget, draws))
    return list(found.values())


def ranked_ways(evidence: Evidence, budget: Budget) -> list[Way]:
    probes = [Way(name) for name in evidence.probe.ranked]
    return probes + finetunings(evidence, budget) * (evidence.probe.decide_by == "best")


def finetunings(evidence: Evidence, budget: Budget) -> list[Way]:
    grid = evidence.sweep.finetune
    return [Way(FINETUNE, tune) for tune in grid if budget in tune.value.budgets(evidence.probe)]


def _how_fitted(way: Way) -> str:
    words = FITTED.get(way.evaluation, f"`{way.evaluation}` probe")
    axes = [f"{name}={value}" for name, value in way.tune.axes.items()] if way.tune else []
    return f" ({', '.join([words, *axes])})"


def _candidate(
    evidence: Evidence, entry: Entry, title: str, way: Way, budget: Budget, draws: int
) -> Candidate:
    plan, axes = entry.encoders[0], tuple(way.tune.axes.values()) if way.tune else ()
    if way.tune:
        scores = evidence.finetuned(entry, budget, way.tune, draws)
    else:
        scores = evidence.target(entry, budget, way.evaluation, draws)
    members = plan.members or (plan,)
    preference: tuple[float, ...] = (not _is_shrunk(plan, evidence),)
    if evidence.probe.decide_by == "best":
        is_learnt = bool(way.tune) or any(each.weights or each.setup for each in members)
        rank = PREFERRED.index(way.evaluation) if way.evaluation in PREFERRED else len(PREFERRED)
        if way.tune and evidence.num_labels(budget) >= TRAINS_WELL_FROM:
            rank = -1
        preference = is_learnt, *preference, -rank, len(members) > 1
    keys = [each.step.key for each in compress(entry.encoders, scores.finished)]
    return Candidate(
        *(entry.name, title, plan.needs_pretraining, scores, keys, way.evaluation, axes),
        preference=preference,
        flops=sum(each.forward_flops for each in members),
        typicality=_typicality(evidence, keys, budget),
        is_joined=bool(plan.members),
    )


def _typicality(evidence: Evidence, keys: Sequence[str], budget: Budget) -> float:
    """Averages these encoders' typicality. `scratch` has none, and takes that of the others."""
    measured = evidence.typicalities.get(budget, {})
    own = [value for key in keys for value in measured.get(key, ())]
    return fmean(own or [value for each in measured.values() for value in each] or [0])


def _is_shrunk(plan: EncoderPlan, evidence: Evidence) -> bool:
    """Whether it is given weights, which one of `encoders` has at a size nearer to their own."""
    return plan.weights is not None and any(
        other.weights == plan.weights
        and plan.image_size < other.image_size <= other.backbone.image_size
        for other in evidence.study.outside
    )


def sample_sizes(evidence: Evidence) -> SampleSizes:
    target, metric = evidence.study.tasks[0], evidence.probe.metric
    task = target.task
    num_test = len(task.test) if task else target.dataset.test_images
    held = task.train[target.split.validation_rows] if task and target.split else None
    return SampleSizes(
        *(target.num_validation, target.validation_groups, num_test),
        num_left_out=target.dataset.test_images - num_test,
        metric=metric,
        effective=(
            target.effective_validation_size,
            task.test.effective_size(metric) if task else num_test,
        ),
        unscored=(task.unscored(held), task.unscored(task.test)) if task and held else ((), ()),
    )


def decisions(evidence: Evidence) -> list[Decision]:
    """Makes one decision for each of the target's budgets."""
    sizes = sample_sizes(evidence)
    everyone = ([*candidates(evidence, b), *_not_found_yet(evidence)] for b in evidence.budgets)
    pairs = zip(evidence.budgets, everyone, strict=True)
    return [decide(evidence.num_labels(budget), each, sizes) for budget, each in pairs]


def _not_found_yet(evidence: Evidence) -> list[Candidate]:
    """The mixtures of a search that has not ended, so that a decision says that it lacks them."""
    search, nothing, flags = evidence.sweep.search, np.full((1, 1), np.nan), np.zeros(1, bool)
    names = search.names if search and not evidence.study.found else []
    return [Candidate(n, f"`{n}`", True, Scores(nothing, nothing, flags, flags), ()) for n in names]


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
