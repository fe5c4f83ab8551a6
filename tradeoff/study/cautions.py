"""What could make a number in the report mislead."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple

import pandas as pd

from tradeoff.report.content import Section, Table
from tradeoff.store.audits import LEAK_HEADER, Leak
from tradeoff.study.evidence import Evidence
from tradeoff.study.panels import Panel
from tradeoff.study.scores import COLLAPSED, UNCONVERGED
from tradeoff.study.verdict import listed

KINDS = {"pretrain": "Pre-training", "probe": "Probing", "finetune": "Fine-tuning"}


def cautions(evidence: Evidence, results: pd.DataFrame, leaks: list[Leak] | None) -> list[str]:
    """The gravest first."""
    found = [*_collapsed(evidence), *_leaked(leaks or [])]
    for check in (_no_learning, _uneven_seeds):
        found += [line for panel in evidence.panels for line in check(evidence, panel)]
    found += [*_mixed_hardware(evidence), *evidence.study.warnings()]
    return [*found, *_twins(evidence.panels[0]), *_unconverged(results)]


def leak_section(leaks: list[Leak] | None) -> Section:
    title = "Test images in the mixtures"
    if leaks is None:
        return Section(title, ["Not audited. `tradeoff audit` counts them."])
    rows = [
        [mixture, task, *(f"{count:,}" for count in counts)]
        for mixture, task, *counts in map(astuple, leaks)
    ]
    none = not any(leak.overlap or leak.near_copies for leak in leaks)
    text = ["The audit found no test image in any mixture."] if none else []
    return Section(title, text, tables=[Table("leaks", "Leak counts", LEAK_HEADER, rows)])


def _collapsed(evidence: Evidence) -> Iterator[str]:
    names = []
    for panel in evidence.panels:
        for entry in panel.mixtures:
            markers = {
                plan.columns["seed"]: evidence.survey.marker(plan.step) for plan in entry.encoders
            }
            seeds = [str(s) for s, m in markers.items() if m and m.info["columns"]["collapsed"]]
            if seeds:
                names.append(f"`{entry.name}` (seed {', '.join(seeds)}){evidence.where(panel)}")
    if names:
        yield (
            f"Collapsed in pre-training: {', '.join(names)}. These runs stay in every mean and "
            f"interval, marked {COLLAPSED}, and their mixture is never called best."
        )


def _leaked(leaks: list[Leak]) -> Iterator[str]:
    by_task = defaultdict(list)
    for leak in leaks:
        if leak.overlap or leak.near_copies:
            by_task[leak.task].append(leak)
    for task, found in by_task.items():
        most = max(leak.overlap + leak.near_copies for leak in found)
        yield (
            f"Up to {most:,} of the {found[0].num_test:,} test images of `{task}`, or near copies "
            f"of them, are in {listed(leak.mixture for leak in found)}."
        )


def _no_learning(evidence: Evidence, panel: Panel) -> Iterator[str]:
    start, where = panel.references[0], evidence.where(panel)
    behind = defaultdict(list)
    for budget in evidence.budgets:
        bar = evidence.target(start, budget).mean
        if names := [e.name for e in panel.mixtures if evidence.target(e, budget).mean <= bar]:
            behind[listed(names)].append(str(budget))
    for mixtures, budgets in behind.items():
        yield (
            f"Pre-training on {mixtures}{where} did not beat its own start, the {start.name} "
            f"encoder, at {', '.join(budgets)}."
        )


def _uneven_seeds(evidence: Evidence, panel: Panel) -> Iterator[str]:
    finished = [evidence.target(entry, evidence.budgets[0]).finished for entry in panel.mixtures]
    if len({tuple(seeds) for seeds in finished if seeds.any()}) > 1:
        yield (
            f"The mixtures{evidence.where(panel)} have finished different seeds. A mean covers "
            "all of a mixture's own; differences and verdicts cover only those that they share."
        )


def _mixed_hardware(evidence: Evidence) -> Iterator[str]:
    """Among the steps of one kind that a panel compares. A resumed step may name two devices."""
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
