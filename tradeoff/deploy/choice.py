"""Exporting a sweep's chosen encoder with a classifier for its target."""

import unicodedata
from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from tradeoff.config.spelling import suggest
from tradeoff.deploy.classifier import fit_classifier
from tradeoff.deploy.export import CLASSIFIER, export
from tradeoff.deploy.model_card import score_sentence, write_model_card
from tradeoff.deploy.onnx import require_onnx, write_onnx
from tradeoff.engine.graph import Step
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.observer import Observer
from tradeoff.report.decision import Candidate, paragraph
from tradeoff.store.markers import Marker
from tradeoff.study.evidence.candidates import candidates, decisions
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.outdated import changed_data


def export_choice(
    survey: Survey,
    out: Path,
    observer: Observer,
    mixture: str | None = None,
    seed: int | None = None,
    largest_budget: bool = False,
    onnx: bool = False,
    force: bool = False,
) -> Marker:
    """Returns the encoder's marker."""
    if not survey.sweep.tasks:
        raise survey.sweep.document.error(("kind",), "only a contrastive sweep has encoders")
    if onnx:
        require_onnx()
    evidence, about = Evidence(survey), dict[str, Any]()
    choice, reason = _named(evidence, mixture) if mixture else _decided(evidence, observer)
    probe = _probe_of(evidence, choice, seed)

    def add_classifier(folder: Path, card: dict[str, Any]) -> None:
        classifier = fit_classifier(evidence, probe, largest_budget)
        about.update(classifier.about)
        card["classifier"] = about
        card |= {"crop": "none: it is stretched"} if about["stretch"] else {}
        save_file(classifier.model.layer.state_dict(), folder / CLASSIFIER)
        write_model_card(folder, card, choice.title, reason, classifier.review)
        if onnx:
            write_onnx(classifier, folder)

    encoder = export(survey.store, probe.parents[0].key, out, force, add_classifier)
    opening = f"The model is {choice.title} with a classifier for {about['task']}."
    observer.say(" ".join([opening, score_sentence(about), *about["cautions"]]))
    return encoder


def _decided(evidence: Evidence, observer: Observer) -> tuple[Candidate, str]:
    if cause := changed_data(evidence.survey):
        raise InputError(cause)
    decision = decisions(evidence)[-1]
    reason = paragraph([decision])
    if decision.choice is None:
        remedy = "Name" if decision.sizes.problem else "Finish it with `tradeoff run`, or name"
        raise InputError(f"{reason} {remedy} an encoder with --mixture.")
    (observer.say if decision.clear else observer.warn)(reason)
    return decision.choice, reason


def _named(evidence: Evidence, mixture: str) -> tuple[Candidate, str]:
    everyone = candidates(evidence, evidence.budgets[-1], distinct=False)
    names = list(dict.fromkeys(found.name for found in everyone))
    name = " ".join(unicodedata.normalize("NFC", mixture).split())
    if name not in names:
        raise InputError(f"--mixture {mixture}: it is not in the sweep. {suggest(name, names)}.")
    done = [found for found in everyone if found.name == name and found.keys]
    if not done:
        remedy = changed_data(evidence.survey) or "`tradeoff run` does what is missing."
        raise InputError(f"`{name}` has no finished probe yet. {remedy}")
    if len({tuple(found.keys) for found in done}) > 1 and not evidence.probe.validation:
        raise InputError(
            f"`{name}` has several setups, and no validation split. Pick one with --set."
        )
    best = max(done, key=lambda c: (not c.scores.collapsed.any(), c.scores.validation_mean))
    return best, "It was named with --mixture, and not chosen by the sweep."


def _probe_of(evidence: Evidence, choice: Candidate, seed: int | None) -> Step:
    """The headline probe of its first seed, or of that one. Frozen weights suit every seed."""
    steps, budget = {step.key: step for step in evidence.survey.graph.steps}, evidence.budgets[-1]
    fits = (evidence.first_fit(key, budget, evidence.probe.headline) for key in choice.keys)
    by_seed = {fit.row["seed"]: steps[fit.marker.key] for fit in fits if fit}
    for own, step in by_seed.items():
        if seed is None or own in (seed, None):
            return step
    raise InputError(f"--seed {seed}: `{choice.name}` has finished {', '.join(map(str, by_seed))}.")
