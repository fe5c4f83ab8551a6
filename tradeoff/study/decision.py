"""One answer for each label budget: which of all the probed encoders to use, and how sure it is."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from safetensors.numpy import load

from tradeoff.errors import StoreError
from tradeoff.evaluation.budget import Budget
from tradeoff.report.content import Section, Table
from tradeoff.report.intervals import Gap, Hits, gap
from tradeoff.store.cache import Cache
from tradeoff.study.evidence import Evidence
from tradeoff.study.panels import Entry
from tradeoff.study.probe.plan import PREDICTIONS
from tradeoff.study.scores import Scores, points

FEW_VALIDATION_IMAGES = 200
"""With fewer, one encoder's validation accuracy can be 7 points off."""
METHOD = (
    "The choice has the highest validation accuracy of all the encoders that are finished and did "
    "not collapse. The test images only say how sure it is: it is clear when its 95% interval "
    "against every other lies above zero. Intervals allow for seeds, label draws and test images."
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """An entry at one budget."""

    entry: Entry
    title: str
    scores: Scores

    @property
    def validation(self) -> float:
        return float(self.scores.validation[self.scores.finished].mean())

    @property
    def pretrained(self) -> bool:
        return self.entry.encoders[0].setup is not None

    @property
    def keys(self) -> list[str | None]:
        """Of the seeds whose probes are finished."""
        pairs = zip(self.entry.encoders, self.scores.finished, strict=True)
        return [plan.step.key for plan, finished in pairs if finished]


@dataclass(frozen=True)
class Decision:
    budget: Budget
    num_labels: int
    choice: Candidate | None
    gaps: dict[Candidate, Gap]
    """The choice's lead over each other candidate, the smallest first."""
    reason: str

    @property
    def clear(self) -> bool:
        return bool(self.gaps) and all(lead.clear for lead in self.gaps.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "num_labels": self.num_labels,
            "choice": self.choice and self.choice.entry.name,
            "encoder": self.choice and self.choice.keys[0],
            "clear": self.clear,
            "reason": self.reason,
        }


def candidates(evidence: Evidence, budget: Budget, distinct: bool = True) -> list[Candidate]:
    """The entries of every panel. References come first, so that they win a tie."""
    found: dict[object, Candidate] = {}
    starts = {panel.references[0].identity for panel in evidence.panels}
    for kind in ("references", "mixtures"):
        for panel in evidence.panels:
            for entry in getattr(panel, kind):
                ambiguous = kind == "mixtures" or (entry.identity in starts and len(starts) > 1)
                title = f"`{entry.name}`{evidence.where(panel) if ambiguous else ''}"
                found.setdefault(
                    entry.identity if distinct else entry,
                    Candidate(entry, title, evidence.target(entry, budget)),
                )
    return list(found.values())


def decisions(evidence: Evidence) -> list[Decision]:
    store, target = evidence.survey.store, evidence.study.tasks[0]

    independent = target.dataset.test_images
    if grouped := evidence.survey.pins.groups.get(target.name):  # A group may be as one image.
        independent = max(2, independent * len(np.unique(grouped[1])) // len(grouped[1]))

    @cache
    def right(key: str) -> list[tuple[dict[str, Any], np.ndarray]] | None:
        """Each row of an encoder's probe, with the test images that it got right."""
        marker, dataset = evidence.target_probe(key), target.dataset.prepared
        with suppress(StoreError, FileNotFoundError, KeyError), Cache(store.files) as files:
            assert marker is not None and dataset is not None
            content = files.fetch(marker.folder, marker.files[PREDICTIONS], "").read_bytes()
            truth = store.datasets.labels(dataset, "test")
            correct = load(content)["predictions"][:, : len(truth)] == truth
            return list(zip(store.markers.rows(marker), correct, strict=True))
        return None

    def hits(candidate: Candidate, budget: Budget) -> Hits:
        probes, scores = [right(key or "") for key in candidate.keys], candidate.scores
        wanted = evidence.probe.headline, evidence.num_labels(budget)
        fits = [
            x for p in probes for r, x in p or () if (r["evaluation"], r["num_labels"]) == wanted
        ]
        return Hits(
            None if candidate.entry.encoders[0].columns["seed"] is None else scores.by_seed,
            scores.test[scores.finished].mean(axis=0),
            np.mean(fits, axis=0) if all(probes) else None,
            independent,
        )

    made = []
    for budget in evidence.budgets:
        everyone, num_labels = candidates(evidence, budget), evidence.num_labels(budget)
        done = [found for found in everyone if found.scores.finished.any()]
        sound = [found for found in done if not found.scores.collapsed.any()]
        if not sound or not target.num_validation:
            lacks = "there is no validation split" if sound else "no sound encoder is finished"
            made.append(Decision(budget, num_labels, None, {}, f"No choice: {lacks}."))
            continue
        choice = max(sound, key=lambda found: found.validation)
        own, others = hits(choice, budget), [found for found in sound if found is not choice]
        others.sort(key=lambda found: -found.scores.mean)
        gaps = {other: gap(own, hits(other, budget)) for other in others}
        reason = _reason(choice, gaps, target.num_validation, len(sound) == len(everyone))
        if collapsed := [found.title for found in done if found not in sound]:
            reason += f" This leaves out {', '.join(collapsed)}, where a seed collapsed."
        if missing := len(everyone) - len(done):
            reason += (
                f" This leaves out {missing} that {'is' if missing == 1 else 'are'} unfinished."
            )
        made.append(Decision(budget, num_labels, choice, gaps, reason))
    return made


def _reason(
    choice: Candidate, gaps: dict[Candidate, Gap], num_validation: int, covers_all: bool
) -> str:
    what = f"the encoder pre-trained on {choice.title}"
    if not choice.pretrained:
        untrained = choice.entry.encoders[0].step.kind == "untrained"
        what = f"the {'network' if untrained else 'given weights'} {choice.title}"
        what += ", with no pre-training"
    doubts = [other for other, lead in gaps.items() if not lead.clear]
    opening = "Use" if gaps and not doubts else "No clear answer. Validation prefers"
    words = [f"{opening} {what}: it scores {choice.scores.mean:.1%} on test."]
    for other in doubts[:1] or list(gaps)[:1]:
        words.append(f"That is {_lead(gaps[other], other, choice)}.")
    trained = [lead for other, lead in gaps.items() if other.pretrained]
    if covers_all and trained and not choice.pretrained and all(lead.clear for lead in trained):
        within = int(1000 * trained[0].difference) / 10
        words.append(f"No pre-training here came within {within:g} points.")
    if num_validation < FEW_VALIDATION_IMAGES:
        small = f"Validation has only {num_validation} images, too few to choose among close ones"
        words.append(f"{small}{': raise `probe.validation`' if doubts else ''}.")
    return " ".join(words)


def _lead(lead: Gap, other: Candidate, choice: Candidate) -> str:
    way = "above" if lead.difference >= 0 else "below"
    text = f"{100 * abs(lead.difference):.1f} points {way} {other.title}"
    if lead.margin is None:
        return f"{text}, but one seed gives no interval: run three or more"
    ends = (100 * (abs(lead.difference) + sign * lead.margin) for sign in (-1, 1))
    text += " (95% interval {:z.1f} to {:.1f})".format(*ends)
    if abs(lead.difference) > lead.margin:
        return text
    if lead.seeds_to_settle is None:
        return f"{text}. More seeds alone would not settle so small a gap"
    return f"{text}. About {lead.seeds_to_settle} seeds in all would settle a gap of that size"


def lines(evidence: Evidence, made: list[Decision]) -> list[str]:
    """As the terminal and the page give them."""
    ran = [marker.ran for marker in evidence.survey.markers.values() if marker.kind == "pretrain"]
    on_gpus = any(not run.get("device", "CPU").startswith("CPU") for run in ran)
    hours = sum(run["seconds"] * run.get("gpus" if on_gpus else "cpus", 0) for run in ran) / 3600
    spent = (
        f"Chosen on {evidence.study.tasks[0].num_validation:,} validation images. Pre-training "
        f"took {hours:{',.2f' if hours >= 0.01 else '.1g'}} {'GPU' if on_gpus else 'CPU'} hours."
    )
    return [*(f"With {found.num_labels:,} labels: {found.reason}" for found in made), spent]


def section(evidence: Evidence, made: list[Decision]) -> Section:
    rows = []
    for found in made:
        for each in [found.choice, *found.gaps] if found.choice else ():
            lead = found.gaps.get(each)
            ends = (
                [lead.difference + s * lead.margin for s in (-1, 1)] if lead and lead.margin else []
            )
            cells = [*map(points, [lead.difference, *ends] if lead else []), "", "", ""][:3]
            scores = f"{100 * each.validation:.1f}", f"{100 * each.scores.mean:.1f}"
            rows.append([f"{found.num_labels:,}", each.title.replace("`", ""), *scores, *cells])
    header = ["labels", "encoder", "validation", "test", "behind the choice", "95% from", "95% to"]
    table = Table("decision", "Every encoder against the choice, %", header, rows, METHOD)
    return Section("Decision", lines(evidence, made), tables=[table])
