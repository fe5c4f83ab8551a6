"""A real SIGKILL, at a chosen moment, in a process that runs the real step."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.steps_runner import run_steps
from tests.sweep_files import small_sweep
from tradeoff.store.store import Store

pytestmark = pytest.mark.slow

# One interpreter forks a victim for each case, since importing torch and FFCV is the slow part.
VICTIMS = """
import glob, os, signal, sys
from tests.steps_runner import run_steps
from tradeoff.store.store import Store
from tradeoff.workflow.load import load_sweep
from tradeoff.training.loop import Trainer
import ffcv.loader, tradeoff.study.pretrain.run

def arm(moment, folder):
    saves = lambda: len(glob.glob(folder + "/checkpoints/*/*/*.safetensors"))
    die = lambda: os.kill(os.getpid(), signal.SIGKILL)
    advance, fsync = Trainer.advance, os.fsync
    def step(self, *batch):
        if moment == "mid-epoch" and self.progress.step >= 13 and saves():
            die()
        advance(self, *batch)
    def half_written(descriptor):
        if moment == "saving" and saves() >= 2:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
            die()
        fsync(descriptor)
    Trainer.advance, os.fsync = step, half_written

for moment, folder, sweep in zip(*[iter(sys.argv[1:])] * 3):
    if not (victim := os.fork()):
        arm(moment, folder)
        run_steps(load_sweep(sweep), Store(folder))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(victim, 0)[1]), flush=True)
"""
CASES = [
    (method, moment) for method in ("moco_v2", "simsiam") for moment in ("mid-epoch", "saving")
]


def pretraining(step):
    return step.kind == "pretrain"


@pytest.fixture(scope="module")
def killed(prepared, tmp_path_factory):
    cases, arguments = {}, []
    for method, moment in CASES:
        folder = tmp_path_factory.mktemp("killed")
        sweep = small_sweep(
            folder,
            mixtures={"m": [{"dataset": "digits", "fraction": 0.1}]},
            pretrain={"method": method, "steps": 30},
            runtime={"checkpoint_seconds": 1e-6},
        )
        cases[method, moment] = sweep, Store(shutil.copytree(prepared.location, folder / "store"))
        arguments += [moment, folder / "store", sweep.document.path]
    root = Path(__file__).parents[2]
    codes = subprocess.check_output(
        [sys.executable, "-c", VICTIMS, *arguments], cwd=root, text=True
    )
    assert codes.split() == [str(-signal.SIGKILL)] * len(CASES)
    return cases


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_a_killed_run_resumes_to_the_same_bits(killed, case, store):
    sweep, interrupted = killed[case]
    if case[1] == "saving":
        assert list(Path(interrupted.location).glob("checkpoints/**/.*.partial"))
    (resumed,) = run_steps(sweep, interrupted, pretraining).markers.values()
    (whole,) = run_steps(sweep, store, pretraining).markers.values()
    assert resumed.ran["resumed_from"] > 0 == whole.ran["resumed_from"]
    for name in ("encoder.safetensors", "method.safetensors"):
        assert resumed.files[name].sha256 == whole.files[name].sha256
    histories = interrupted.markers.history(resumed), store.markers.history(whole)
    assert [record["loss"] for record in histories[0]] == [
        record["loss"] for record in histories[1]
    ]
    assert not interrupted.files.names("checkpoints")
