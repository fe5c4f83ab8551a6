"""What could make a number in the report mislead."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np
import pandas as pd

from tradeoff.report.content import Section, Table, listed
from tradeoff.report.scores import COLLAPSED, UNCONVERGED
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Panel
from tradeoff.study.leaks import LEAK_HEADER

KINDS = {"pretrain": "Pre-training", "probe": "Probing", "finetune": "Fine-tuning"}
WORTH_SAYING, TOO_EASY = 0.01, 0.95


def cautions(evidence: Evidence, results: pd.DataFrame) -> list[str]:
    """Lists all cautions, the gravest first."""
    found = [*_collapsed(evidence), *_better_evaluation(evidence), *_too_easy(evidence)]
    found += [line for panel in evidence.panels for line in _no_learning(evidence, panel)]
    found += [*_mixed_hardware(evidence), *evidence.study.warnings()]
    return [*found, *_twins(evidence.panels[0]), *_unconverged(results)]


def leak_section(evidence: Evidence) -> Section:
    leaks = evidence.study.leaks
    rows = [
        [mixture, task, *(f"{count:,}" for count in counts)]
        for mixture, task, *counts in map(astuple, leaks)
    ]
    note = (
        "These test images have copies among a mixture's images, so they are left out of every "
        "score. The exception is a public data set that `tradeoff` knows by name: copies in its "
        "own training split are not left out, so that its scores compare with published ones."
    )
    table = Table("leaks", "Leak counts", LEAK_HEADER, rows, note)
    return Section("Test images in the mixtures", tables=[table])


def _collapsed(evidence: Evidence) -> Iterator[str]:
    names = []
    for panel in evidence.panels:
        for entry in [*panel.mixtures, *panel.joined]:
            markers = {
                plan.columns["seed"]: evidence.survey.marker(plan.step) for plan in entry.encoders
            }
            seeds = [str(s) for s, m in markers.items() if m and m.info["columns"]["collapsed"]]
            if seeds:
                names.append(f"`{entry.name}` (seed {', '.join(seeds)}){evidence.where(panel)}")
    if names:
        yield (
            f"Collapsed in pre-training: {', '.join(names)}. A collapsed encoder gives nearly the "
            "same features for every image. These runs stay in every mean and interval, marked "
            f"{COLLAPSED}, and their mixture is never called best."
        )


def _better_evaluation(evidence: Evidence) -> Iterator[str]:
    """Says if another evaluation beats the headline on validation, with the most labels."""
    probe, budget = evidence.probe, evidence.budgets[-1]
    if probe.decide_by == "best":
        return
    entries = [entry for panel in evidence.panels for entry in panel.entries]
    best = {
        name: np.fmax.reduce([evidence.target(e, budget, name).validation_mean for e in entries])
        for name in dict.fromkeys([probe.headline, *probe.evaluations])
    }
    leader = max(best, key=best.__getitem__)
    if (lead := best[leader] - best[probe.headline]) > WORTH_SAYING:
        yield (
            f"The report ranks encoders by `{probe.headline}`, which is not the best evaluation "
            f"here: at {budget}, `{leader}` scores {100 * lead:.1f} points more on validation. "
            "Set `probe.decide_by: best` to choose among the evaluations too."
        )


def _too_easy(evidence: Evidence) -> Iterator[str]:
    entries = [entry for panel in evidence.panels for entry in panel.mixtures]
    tasks = {
        task: [evidence.other(entry, task) for entry in entries] for task in evidence.probe.others
    }
    tasks[evidence.probe.target] = [evidence.target(e, evidence.budgets[0]) for e in entries]
    for task, scores in tasks.items():
        if len(scores) > 1 and all(found.mean > TOO_EASY for found in scores):
            remedy = "probe.others_labels_per_class" if task in evidence.probe.others else None
            yield (
                f"`{task}` is too easy to separate the encoders: every mixture scores over "
                f"{TOO_EASY:.0%}. Give it fewer labels{f' with `{remedy}`' if remedy else ''}."
            )


def _no_learning(evidence: Evidence, panel: Panel) -> Iterator[str]:
    if panel.start is None:
        return
    start, where = panel.start, evidence.where(panel)
    behind = defaultdict(list)
    for budget in evidence.budgets:
        bar = evidence.target(start, budget).mean
        if names := [e.name for e in panel.mixtures if evidence.target(e, budget).mean <= bar]:
            behind[listed(names)].append(str(budget))
    for mixtures, budgets in behind.items():
        yield (
            f"Pre-training on {mixtures}{where} did not beat the weights that it started from, "
            f"the {start.name} encoder, at {', '.join(budgets)}."
        )


def _mixed_hardware(evidence: Evidence) -> Iterator[str]:
    """Says where compared steps ran on different devices or in different precisions.

    Among the steps of one kind that a panel compares. A resumed step may name two devices.
    """
    survey = evidence.survey
    used: dict[tuple[str, str | None], set[tuple[str, str]]] = defaultdict(set)
    for marker in survey.markers.values():
        hardware = marker.ran.get("device", ""), marker.ran.get("precision", "")
        used[marker.kind, marker.settings.get("encoder", marker.key)].add(hardware)
    for panel in evidence.panels:
        keys = [plan.step.key for entry in panel.mixtures for plan in entry.encoders]
        for kind, name in KINDS.items():
            found = sorted({hardware for key in keys for hardware in used[kind, key]})
            if len(found) > 1 or any(" + " in part for hardware in found for part in hardware):
                where = "; ".join(f"{device} in {precision}" for device, precision in found)
                yield (
                    f"{name}{evidence.where(panel)} mixes devices or precisions ({where}), which "
                    "may account for a small difference."
                )


def _twins(panel: Panel) -> Iterator[str]:
    names = defaultdict(list)
    for entry in panel.mixtures:
        names[entry.identity].append(entry.name)
    for group in names.values():
        if len(group) > 1:
            yield f"{listed(group)} are the same encoders, and are compared once, as `{group[0]}`."


def _unconverged(results: pd.DataFrame) -> Iterator[str]:
    if "converged" in results:
        fit = ["encoder", "task", "evaluation", "num_labels", "label_draw"]
        converged = results.drop_duplicates(fit).converged.dropna().astype(bool)
        if count := int((~converged).sum()):
            yield (
                f"{count:,} of {len(converged):,} linear fits did not converge. They stay in the "
                f"means, marked {UNCONVERGED}."
            )
