"""Exporting a sweep's chosen encoder with a classifier for its target."""

import unicodedata
from pathlib import Path
from typing import cast

import numpy as np

from tradeoff.config.spelling import suggest
from tradeoff.deploy.export import LOADER, describe_encoder, writing_export
from tradeoff.deploy.final_model import FinalModel, final_model
from tradeoff.deploy.for_timm import write_for_timm
from tradeoff.deploy.heads import HEADS
from tradeoff.deploy.loader import loader_text
from tradeoff.deploy.model_card import score_sentence, write_model_card
from tradeoff.deploy.onnx import require_onnx, write_onnx
from tradeoff.deploy.reader import READER, reader_text
from tradeoff.deploy.score import FITTED_ON, image_hashes
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.evaluation.ways import WAYS
from tradeoff.models.card import WEIGHTS
from tradeoff.observer import Observer
from tradeoff.report.choice import Candidate, choose, optimism
from tradeoff.report.decision import sound
from tradeoff.report.results import Fit
from tradeoff.report.verdict import paragraph
from tradeoff.store.markers import Marker
from tradeoff.study.evidence.candidates import Way, candidates, decisions, finetunings, ranked_ways
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.outdated import changed_data, forgotten_overrides, ran_otherwise


def export_choice(
    survey: Survey,
    out: Path,
    observer: Observer,
    mixture: str | None = None,
    seed: int | None = None,
    largest_budget: bool = False,
    onnx: bool = False,
    force: bool = False,
    evaluation: str | None = None,
) -> Marker:
    """Returns the marker of the model's first encoder."""
    if not survey.sweep.tasks:
        raise survey.sweep.document.error(("kind",), "only a contrastive sweep has encoders")
    if onnx:
        require_onnx()
    evidence = Evidence(survey)
    if mixture or evaluation:
        choice, too_high, reason = _named(evidence, mixture, evaluation)
    else:
        choice, too_high, reason = _decided(evidence, observer)
    swept, evaluation = _fit_of(evidence, choice, seed), _exported(choice, observer)
    with writing_export(out, force, with_classifier=True) as (folder, card):
        final = final_model(evidence, swept, evaluation, largest_budget, too_high)
        classifier, about = final.classifier, final.about
        marker = survey.markers[cast(str, classifier.members[0].encoder.key)]
        card |= describe_encoder(marker, classifier.cards[0])
        card |= {"crop": "none: it is stretched"} if about["stretch"] else {}
        card["classifier"] = about | classifier.save(folder)
        head = HEADS[about["label_kind"]]
        (folder / LOADER).write_text(loader_text(classifier.cards, head), "utf-8")
        np.save(folder / FITTED_ON, np.unique(image_hashes(final.fitted_on())))
        (folder / READER).write_text(reader_text(), "utf-8")
        write_for_timm(classifier.cards[0], folder / WEIGHTS, folder / "timm", about["stretch"])
        write_model_card(folder, card, choice.title, reason, final.review)
        if onnx:
            write_onnx(classifier, head, final.review, folder)
    opening = f"The model is {choice.title} with a classifier for {about['task']}."
    observer.say(" ".join([opening, score_sentence(about, final.review), *about["cautions"]]))
    return marker


def chosen_model(survey: Survey, observer: Observer) -> FinalModel:
    """The model that `export_choice` would write by default."""
    evidence = Evidence(survey)
    choice, too_high, _ = _decided(evidence, observer)
    return final_model(
        evidence, _fit_of(evidence, choice, None), _exported(choice, observer), False, too_high
    )


def _exported(choice: Candidate, observer: Observer) -> str:
    """The choice's way to fit, unless that cannot be exported."""
    if choice.evaluation in WAYS and not WAYS[choice.evaluation].exports:
        observer.say(f"`{choice.evaluation}` has no layer to export, so the classifier is `tuned`.")
        return "tuned"
    return choice.evaluation


def _decided(evidence: Evidence, observer: Observer) -> tuple[Candidate, float, str]:
    """Returns the choice, the optimism of its validation score, and the reason for it."""
    if cause := changed_data(evidence.survey):
        raise InputError(cause)
    decision = decisions(evidence)[-1]
    reason = paragraph([decision])
    if decision.choice is None:
        if cause := forgotten_overrides(evidence.survey):
            raise InputError(f"{reason} {cause}")
        remedy = "Name" if decision.sizes.problem else "Finish it with `tradeoff run`, or name"
        raise InputError(f"{reason} {remedy} an encoder with --mixture.")
    is_whole = all(each.scores.finished.any() for each in decision.everyone)
    (observer.say if is_whole else observer.warn)(reason)
    return decision.choice, decision.optimism, reason


def _named(
    evidence: Evidence, mixture: str | None, evaluation: str | None
) -> tuple[Candidate, float, str]:
    """The same among the candidates that have that name, or that evaluation, or both."""
    budget = evidence.budgets[-1]
    ways = [*map(Way, evidence.probe.evaluations), *finetunings(evidence, budget)]
    everyone = candidates(evidence, budget, distinct=False, ways=ways)
    for flag, field, given in (
        ("--mixture", "name", mixture),
        ("--evaluation", "evaluation", evaluation),
    ):
        known = list(dict.fromkeys(getattr(found, field) for found in everyone))
        wanted = " ".join(unicodedata.normalize("NFC", given or "").split())
        if given and wanted not in known:
            raise InputError(f"{flag} {given}: it is not in the sweep. {suggest(wanted, known)}.")
        everyone = [found for found in everyone if not given or getattr(found, field) == wanted]
    ranked = {way.evaluation for way in ranked_ways(evidence, budget)}
    everyone = [found for found in everyone if found.evaluation in ranked] or everyone
    name, done = mixture or evaluation, [found for found in everyone if found.keys]
    if not done:
        remedy = ran_otherwise(evidence.survey) or "`tradeoff run` does what is missing."
        raise InputError(f"`{name}` has no finished probe yet. {remedy}")
    reason = "It was named in the command, and not chosen by the sweep."
    if not evidence.probe.validation:
        if len({(tuple(found.keys), found.evaluation) for found in done}) > 1:
            raise InputError(
                f"`{name}` has several setups, and no validation split. Pick one with --set."
            )
        return done[0], optimism(done[:1], done[0]), reason
    if not (done := [found for found in done if np.isfinite(found.scores.validation_mean)]):
        raise InputError(
            f"`{name}` was not cross-validated, so it cannot be exported. Set `decide_by: best` "
            "under `probe`, and run the sweep again."
        )
    best = choose(usable := sound(done) or done)
    return best, optimism(usable, best), reason


def _fit_of(evidence: Evidence, choice: Candidate, seed: int | None) -> Fit:
    """Its fit with the most labels, under its first seed or that one. Given weights suit any."""
    budget = evidence.budgets[-1]
    fits = (evidence.first_fit(key, budget, choice.evaluation, choice.axes) for key in choice.keys)
    by_seed = {fit.row["seed"]: fit for fit in fits if fit}
    for own, fit in by_seed.items():
        if seed is None or own in (seed, None):
            return fit
    raise InputError(f"--seed {seed}: `{choice.name}` has finished {', '.join(map(str, by_seed))}.")
