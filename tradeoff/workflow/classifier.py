"""Exporting a sweep's chosen encoder with a classifier for its target."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from tradeoff.config.spelling import suggest
from tradeoff.engine.execute import Order, Submission, open_job
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.evaluation.budget import Budget
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.study.decision import candidates, decisions
from tradeoff.study.evidence import Evidence
from tradeoff.study.pretrain.plan import EncoderPlan
from tradeoff.study.probe.plan import ALL_LABELS, ProbeSpec
from tradeoff.workflow.export import Classifier, export


def export_choice(
    survey: Survey,
    out: Path,
    observer: Observer,
    mixture: str | None = None,
    seed: int | None = None,
    all_labels: bool = False,
) -> str:
    """The classifier is the linear probe of the largest budget's first draw. Returns the key."""
    if not survey.sweep.tasks:
        raise survey.sweep.document.error(("kind",), "only a contrastive sweep has encoders")
    evidence = Evidence(survey, collect(survey))
    plan = _chosen(evidence, observer, mixture, seed)
    classifier = _fit(evidence, plan, ALL_LABELS if all_labels else evidence.budgets[-1])
    export(survey.store, plan.step.key or "", out, classifier)
    about = classifier.about
    observer.say(
        f"`{plan.columns['mixture']}` with a classifier for {evidence.probe.target}, fitted on "
        f"{about['num_labels']:,} labels. It scores {about['test_accuracy']:.1%} on test."
    )
    return plan.step.key or ""


def _chosen(
    evidence: Evidence, observer: Observer, mixture: str | None, seed: int | None
) -> EncoderPlan:
    everyone = candidates(evidence, evidence.budgets[-1], distinct=False)
    if mixture is None:
        decision = decisions(evidence)[-1]
        if (choice := decision.choice) is None:
            remedy = "Finish the sweep with `tradeoff run`, or name an encoder with --mixture."
            raise InputError(f"{decision.reason} {remedy}")
        (observer.say if decision.clear else observer.warn)(decision.reason)
    else:
        names = list(dict.fromkeys(found.entry.name for found in everyone))
        name = " ".join(unicodedata.normalize("NFC", mixture).split())
        if name not in names:
            raise InputError(
                f"--mixture {mixture}: it is not in the sweep. {suggest(name, names)}."
            )
        done = [found for found in everyone if found.entry.name == name and found.keys]
        if not done:
            raise InputError(
                f"`{name}` has no finished probe yet. `tradeoff run` does what is missing."
            )
        if len({found.entry.identity for found in done}) > 1 and not evidence.probe.validation:
            raise InputError(
                f"`{name}` has several setups, and no validation split. Pick one with --set."
            )
        choice = max(done, key=lambda found: (not found.scores.collapsed.any(), found.validation))
    return _with_seed([p for p in choice.entry.encoders if p.step.key in choice.keys], seed)


def _with_seed(finished: Sequence[EncoderPlan], seed: int | None) -> EncoderPlan:
    """The first, unless one is asked for. Weights from outside are the same under every seed."""
    for plan in finished:
        if seed is None or plan.columns["seed"] in (seed, None):
            return plan
    seeds = ", ".join(str(plan.columns["seed"]) for plan in finished)
    raise InputError(f"--seed {seed}: `{finished[0].columns['mixture']}` has finished {seeds}.")


def _fit(evidence: Evidence, plan: EncoderPlan, budget: Budget) -> Classifier:
    import torch

    from data_prep.known.catalog import is_stretched
    from tradeoff.evaluation.probes import Prober, score
    from tradeoff.study.inputs import Task, features_of

    survey, target, marker = (
        evidence.survey,
        evidence.study.tasks[0],
        evidence.target_probe(plan.step.key),
    )
    assert marker is not None and target.dataset.prepared is not None
    step = next(step for step in survey.graph.steps if step.key == marker.key)
    spec, manifest = cast(ProbeSpec, step.spec), target.dataset.prepared.manifest
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    order = Order.of(step, survey.markers, cpus=1, gpus=0)
    with open_job(order, Submission.of(survey), survey.store, lambda record: None) as job:
        task = Task.open(job, spec.task)
        train, test = (
            features_of(job, spec.encoder, s, device) for s in (spec.task.train, spec.task.test)
        )
    prober, rows = Prober(train, test, task.pool), task.pool.draw(budget, 0)
    classes, weight, bias = prober.linear_layer(rows)
    predicted = classes[(prober.queries @ weight.T + bias).argmax(dim=1).cpu().numpy()]
    scores = score(predicted, task.test.labels, task.pool)
    about = {
        "task": target.name,
        "classes": [manifest.classes[label] for label in classes],
        "num_labels": len(rows),
        "test_accuracy": scores["accuracy"],
        "val_accuracy": scores["val_accuracy"],
        "stored_size": manifest.image_size,
        "stretch": is_stretched(target.name),
        "keep_aspect": manifest.keep_aspect,
        "range": manifest.value_range,
        "bands": manifest.bands,
        "scale": manifest.scale,
    }
    return Classifier(weight.cpu().numpy(), bias.cpu().numpy(), about)
