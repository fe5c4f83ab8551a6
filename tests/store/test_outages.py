import pytest

from tests.cluster import sweeps
from tests.steps_runner import run_steps
from tests.store.s3 import MORE_THAN_ARROW_TRIES
from tradeoff.engine.execute import Order, Submission, execute
from tradeoff.engine.survey import Survey
from tradeoff.errors import StoreError
from tradeoff.store import outages
from tradeoff.store.files import Files
from tradeoff.store.outages import OUTAGE_SECONDS, Retry


@pytest.mark.parametrize("how", ["drop", "502", "503"])
@pytest.mark.slow
def test_a_write_outlasts_arrows_own_retries(on_s3, s3, how):
    warnings = []
    files = Files(on_s3.location, Retry(OUTAGE_SECONDS, warnings.append))
    s3.fail(how, MORE_THAN_ARROW_TRIES)
    files.write("name", b"data")
    assert on_s3.files.read("name") == b"data"
    assert len(warnings) == 1


def test_a_refusal_is_not_repeated(on_s3, s3):
    s3.fail("403", requests=1)
    with pytest.raises(StoreError, match="ACCESS_DENIED"):
        Files(on_s3.location, Retry(OUTAGE_SECONDS)).write("name", b"data")


@pytest.mark.slow
def test_a_step_that_starts_in_an_outage_finishes(on_s3, s3, tmp_path):
    sweep = sweeps.cheap_sweep(tmp_path)
    survey = run_steps(sweep, on_s3, lambda step: step.kind != "downstream")
    order = Order.of(survey.graph.steps[-1], survey.markers, cpus=1, gpus=0)
    s3.fail("drop", MORE_THAN_ARROW_TRIES)
    execute(order, Submission.of(survey), lambda record: None)
    assert Survey.take(sweep, on_s3).finished


@pytest.mark.parametrize(("minutes", "survives"), [(5, True), (11, False)])
def test_how_long_it_waits(monkeypatch, minutes, survives):
    class Clock:
        now, strftime = 0.0, staticmethod(outages.time.strftime)

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    def request():
        if clock.now < 60 * minutes:
            raise OSError("AWS Error SLOW_DOWN during PutObject operation")
        return True

    monkeypatch.setattr(outages, "time", clock := Clock())
    try:
        answered = Retry(OUTAGE_SECONDS)(request)
    except OSError:
        answered = False
    assert answered == survives
