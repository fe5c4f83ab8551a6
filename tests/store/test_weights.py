"""A sweep whose `./model` does not exist where it runs."""

import shutil

import pytest
import torch

from tests.sweep_files import small_sweep
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.models.backbones import named
from tradeoff.observer import Observer
from tradeoff.workflow.inputs import gather
from tradeoff.workflow.report import publish_report

SOURCE = "./model.pth as resnet_tiny"


@pytest.fixture
def sweep_in(tmp_path):
    def make(folder, with_weights, **sections):
        (tmp_path / folder).mkdir(exist_ok=True)
        if with_weights:
            torch.save(named("resnet_tiny").build().state_dict(), tmp_path / folder / "model.pth")
        return small_sweep(tmp_path / folder, encoders={"given": SOURCE}, **sections)

    return make


def key_of(sweep, store):
    return gather(sweep, store, Observer()).weights[SOURCE].key


def test_another_sweeps_weights_are_never_taken(store, sweep_in):
    key_of(theirs := sweep_in("theirs", True), store)
    publish_report(Survey.take(theirs, store))
    with pytest.raises(InputError, match=r"there is no folder or file .*tradeoff audit"):
        key_of(sweep_in("ours", False, seeds=[1]), store)


def test_a_job_gets_the_weights_that_its_client_stored_last(store, sweep_in):
    first = key_of(sweep_in("client", True), store)
    last = key_of(sweep_in("client", True), store)
    theirs = key_of(sweep_in("theirs", True, seeds=[1]), store)
    assert key_of(sweep_in("job", False), store) == last not in (first, theirs)


def test_in_a_store_with_no_record_of_uses_the_report_names_the_weights(store, sweep_in):
    ours = key_of(sweep := sweep_in("ours", True), store)
    publish_report(Survey.take(sweep, store))
    key_of(sweep_in("theirs", True, name="theirs"), store)
    for name in store.files.names("outside", recursive=True):
        if "/sweeps/" in name:
            store.files.delete(f"outside/{name}")
    shutil.rmtree(sweep.document.path.parent)
    assert key_of(sweep_in("ours", False), store) == ours
    with pytest.raises(InputError, match="there is no folder or file"):
        key_of(sweep_in("third", False, name="third"), store)
