"""Real processes for the tests: started in private folders, watched by polling, ended by id."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
DEADLINE_SECONDS = 400
FOREIGN = ("RAY_", "AWS_", "TUNE_", "KUBERNETES_", "SLURM_", "SBATCH_", "TRADEOFF_NODE_")
LEAN = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
"""Ray then starts no process that a test does not use."""


def wait_for(condition, what, alive=None, pause=0.2):
    """The condition's first true value. Gives up at once if the Process `alive` ends."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while True:
        ended = alive is not None and not alive.running
        if value := condition():
            return value
        if ended or time.monotonic() > deadline:
            raise AssertionError(f"Never saw {what}.\n{alive.output if alive else ''}")
        time.sleep(pause)


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [bound.getsockname()[1] for bound in sockets]
    for bound in sockets:
        bound.close()
    return ports


class Process:
    def __init__(self, command, env, log, keep=()):
        self.log = log
        with log.open("wb") as out:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                env=env,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                pass_fds=keep,
            )
        self._root = psutil.Process(self.popen.pid)
        self._family = {self._root}

    @property
    def running(self):
        return self.popen.poll() is None

    @property
    def output(self):
        return self.log.read_text()

    def family(self):
        """It and the descendants seen so far, while they live."""
        with suppress(psutil.NoSuchProcess):
            self._family = self._family.union(self._root.children(recursive=True))
        return [process for process in self._family if _lives(process)]

    def wait(self, status=0):
        """Its output, once it has ended with this status."""
        assert self.popen.wait(DEADLINE_SECONDS) == status, self.output
        return self.output

    def end(self):
        kill(self.family())
        self.popen.wait()


def _lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def training_among(processes, key=""):
    """The trial that is pre-training, once it has opened its images."""
    for process in processes:
        with suppress(psutil.Error, OSError):
            maps = Path(f"/proc/{process.pid}/maps")
            is_it = f"/pretrain-{key[:8]}" in process.cwd()
            if is_it and re.search(r"\.(beton|data)\n", maps.read_text()):
                return process
    return None


@contextmanager
def frozen(process):
    """However fast the machine is, the process does not finish meanwhile."""
    process.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):  # It may have been killed.
            process.resume()


class Machine:
    """A private home and temporary folder, and no Ray or AWS settings of the developer's."""

    def __init__(self, folder, **variables):
        self.folder, self._started = folder, []
        (folder / "home").mkdir()
        self.env = {name: v for name, v in os.environ.items() if not name.startswith(FOREIGN)} | {
            "HOME": str(folder / "home"),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
            "TMPDIR": str(folder),
            "RAY_TMPDIR": str(folder),
            "PYTHONPATH": str(ROOT),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "AWS_EC2_METADATA_DISABLED": "true",
            **variables,
        }

    def start(self, *command, keep=(), **variables):
        """`keep` lists the file descriptors that it inherits."""
        log = self.folder / f"{len(self._started)}.log"
        self._started.append(Process(command, self.env | variables, log, keep))
        return self._started[-1]

    def run_sweep(self, sweep, store, *options, **variables):
        arguments = [sweep.document.path, "--store", store.location, *options]
        return self.start(sys.executable, "-m", "tradeoff", "run", *arguments, **variables)

    def end(self):
        for process in self._started:
            process.end()
        # A node that fails to start orphans its daemons, whose commands name our private folder.
        everyone = psutil.process_iter(["cmdline"])
        kill(p for p in everyone if f"={self.folder}/" in " ".join(p.info["cmdline"] or ()))


@contextmanager
def machine(**variables):
    """Not under pytest's folder, whose path is too long for Ray's sockets."""
    with tempfile.TemporaryDirectory(prefix="t", dir="/tmp", ignore_cleanup_errors=True) as folder:
        found = Machine(Path(folder), **variables)
        try:
            yield found
        finally:
            found.end()


def one_slot_machine():
    """The product's own Ray then has one CPU: one trial process, and the same order everywhere."""
    return machine(RAY_OVERRIDE_RESOURCES='{"CPU": 1, "GPU": 0}')
