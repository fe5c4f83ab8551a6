"""Exporting a sweep's chosen encoder with a classifier for its target."""

import unicodedata
from pathlib import Path
from typing import cast

from tradeoff.config.spelling import suggest
from tradeoff.deploy.export import LOADER, describe_encoder, writing_export
from tradeoff.deploy.final_model import fit_final_model
from tradeoff.deploy.for_timm import write_for_timm
from tradeoff.deploy.loader import loader_text
from tradeoff.deploy.model_card import score_sentence, write_model_card
from tradeoff.deploy.onnx import require_onnx, write_onnx
from tradeoff.deploy.reader import READER, reader_text
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.evaluation.ways import WAYS
from tradeoff.models.card import WEIGHTS
from tradeoff.observer import Observer
from tradeoff.report.decision import Candidate, paragraph
from tradeoff.report.results import Fit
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
    evidence = Evidence(survey)
    choice, reason = _named(evidence, mixture) if mixture else _decided(evidence, observer)
    swept, evaluation = _fit_of(evidence, choice, seed), evidence.probe.headline
    if not WAYS[evaluation].exports:
        observer.say(f"`{evaluation}` has no layer to export, so the classifier is `tuned`.")
        evaluation = "tuned"
    step = next(step for step in survey.graph.steps if step.key == swept.marker.key)
    with writing_export(out, force, with_classifier=True) as (folder, card):
        final = fit_final_model(evidence, step, swept.row, evaluation, largest_budget)
        classifier, about = final.classifier, final.about
        marker = survey.markers[cast(str, classifier.members[0].encoder.key)]
        card |= describe_encoder(marker, classifier.cards[0])
        card |= {"crop": "none: it is stretched"} if about["stretch"] else {}
        card["classifier"] = about | classifier.save(folder)
        (folder / LOADER).write_text(loader_text(classifier.cards, with_classifier=True), "utf-8")
        (folder / READER).write_text(reader_text(), "utf-8")
        write_for_timm(classifier.cards[0], folder / WEIGHTS, folder / "timm", about["stretch"])
        write_model_card(folder, card, choice.title, reason, final.review)
        if onnx:
            write_onnx(classifier, final.review, folder)
    opening = f"The model is {choice.title} with a classifier for {about['task']}."
    observer.say(" ".join([opening, score_sentence(about), *about["cautions"]]))
    return marker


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


def _fit_of(evidence: Evidence, choice: Candidate, seed: int | None) -> Fit:
    """Its fit with the most labels, under its first seed or that one. Given weights suit any."""
    budget = evidence.budgets[-1]
    fits = (evidence.first_fit(key, budget, evidence.probe.headline) for key in choice.keys)
    by_seed = {fit.row["seed"]: fit for fit in fits if fit}
    for own, fit in by_seed.items():
        if seed is None or own in (seed, None):
            return fit
    raise InputError(f"--seed {seed}: `{choice.name}` has finished {', '.join(map(str, by_seed))}.")
