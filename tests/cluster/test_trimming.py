"""A store with no room for features, and several trials at once."""

from ray.tune.search import Searcher

from tests.cluster import sweeps
from tests.cluster.test_searcher import Driver
from tradeoff.engine.execute import Submission, execute
from tradeoff.engine.survey import Survey
from tradeoff.store.leases import Leases, in_use


def test_no_trial_trims_features_that_an_unfinished_step_needs(store, tmp_path, extracted):
    sweep = sweeps.image_sweep(tmp_path, pretrain={"steps": 2}, runtime={"features_gb": 0})
    with Leases(store.files) as leases:
        driver = Driver(sweep, store, leases, cpus=8)
        while not driver.searcher.ended:
            together = [t for t in iter(driver.start, None) if t != Searcher.FINISHED]
            for _, order in together:  # All have committed before the driver hears of any.
                execute(order, Submission.of(driver.survey), lambda record: None)
            store.markers.trim_disposable(0)  # As another sweep's trial would.
            for trial, _ in together:
                driver.searcher.on_trial_complete(trial)
            assert driver.warnings == []
        assert driver.start() == Searcher.FINISHED and in_use(store.files) == set()
    assert Survey.take(sweep, store).finished
    assert sum(extracted) == 2 * 1797  # No probe had to make them again.
    store.markers.trim_disposable(0)
    assert store.files.names("features", recursive=True) == []
