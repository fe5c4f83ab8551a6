"""Runs a sweep's real steps in this process, one after another, for tests that need no Ray."""

from contextlib import contextmanager

import pytest

from tradeoff.engine.execute import Order, Submission, execute
from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import Ended
from tradeoff.training.loop import Trainer


def run_steps(sweep, store, only=lambda step: True):
    """Runs the missing steps for which `only` holds. Returns the survey afterwards."""
    survey = Survey.take(sweep, store.create())
    submission = Submission.of(survey)
    for step in survey.graph.steps:
        ready = all(survey.marker(parent) for parent in step.waits_for)
        if ready and only(step) and not survey.marker(step):
            order = Order.of(step, survey.markers, cpus=1, gpus=0)
            survey.markers[step.key] = execute(order, submission, lambda record: None)
    grows = Ended(survey.markers).covers(survey.graph.awaits)
    return run_steps(sweep, store, only) if grows else survey


@contextmanager
def interrupted_at(update):
    """Ctrl-C ends the block, once a training has made so many updates."""
    advance = Trainer.advance

    def stops(trainer, *batch):
        if trainer.progress.step == update:
            raise KeyboardInterrupt
        advance(trainer, *batch)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "advance", stops)
        yield
