"""Advice that another run is at work on a step. Ignoring it wastes time but corrupts nothing.

`leases/` holds `<key>.<run>` for each claim and `alive.<run>.<time>` for each heartbeat. With no
create-if-absent, a run writes its claim and then lists: of two rivals, at least one sees the other.
`stopping.<run>` asks the run's trainings to save a checkpoint and end, and
`needed-<key>.<run>` keeps a step's features from being trimmed. A heartbeat holds the run's
progress, as JSON.
"""

import hashlib
import json
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from tradeoff.errors import StoreError
from tradeoff.store.files import Files
from tradeoff.store.outages import NO_RETRY

HEARTBEAT_SECONDS, EXPIRY_SECONDS = 5, 30
STOPPING, STOP_POLL_SECONDS = "stopping", 3
NEEDED = "needed-"
TIDY_AFTER_SECONDS = 24 * 3600
RUN = re.compile(r"\w+-\d+-\w+")
PID_NAMESPACE = Path("/proc/self/ns/pid")


def _host() -> str:
    """Containers can share a host's name without seeing its processes."""
    namespace = PID_NAMESPACE.readlink() if PID_NAMESPACE.is_symlink() else ""
    return hashlib.sha256(f"{socket.gethostname()}{namespace}".encode()).hexdigest()[:8]


def _died_here(run: str) -> bool:
    """On this host we need not wait for a killed driver's leases to expire."""
    host, pid, _ = run.split("-")
    try:
        return host == _host() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _listing(files: Files) -> tuple[list[tuple[str, str]], dict[str, float]]:
    """The claims as (key, run), and each run's last heartbeat."""
    claims, beats = [], {}
    for name in files.names("leases"):
        match name.split("."):
            case ["alive", run, millis] if RUN.fullmatch(run) and millis.isdecimal():
                beats[run] = int(millis) / 1000
            case [key, run]:
                claims.append((key, run))
    return claims, beats


def living_runs(files: Files) -> set[str]:
    return _living(_listing(files)[1])


def claimed(files: Files, besides: str | None = None) -> set[str]:
    """The keys that a living run, other than `besides`, holds."""
    claims, beats = _listing(files)
    living = _living(beats) - {besides}
    return {key for key, run in claims if run in living}


def in_use(files: Files) -> set[str]:
    """Returns the keys of the steps that a living run is making, or needs the features of."""
    return {key.removeprefix(NEEDED) for key in claimed(files)}


def progress_of_runs(files: Files) -> list[dict[str, Any]]:
    """Returns the `progress` that each living run gave with its last heartbeat."""
    beats, found = _listing(files)[1], []
    for run in _living(beats):
        with suppress(FileNotFoundError, ValueError):  # It has just ended, or gives none.
            found.append(json.loads(files.read(_heartbeat(run, beats[run]))))
    return found


def _heartbeat(run: str, seconds: float) -> str:
    return f"leases/alive.{run}.{round(seconds * 1000):015d}"


def _living(beats: dict[str, float]) -> set[str]:
    fresh = (run for run, beat in beats.items() if time.time() - beat < EXPIRY_SECONDS)
    return {run for run in fresh if not _died_here(run)}


@contextmanager
def watching_for_stop(files: Files, run: str | None) -> Iterator[Callable[[], bool]]:
    """Yields a function, cheap enough for every update, that says whether the run is stopping."""
    seen, left = threading.Event(), threading.Event()

    def watch() -> None:
        while not seen.is_set() and not left.wait(STOP_POLL_SECONDS):
            with suppress(FileNotFoundError, StoreError):
                files.read(f"leases/{STOPPING}.{run}")
                seen.set()

    if run:
        threading.Thread(target=watch, name="stop", daemon=True).start()
    try:
        yield seen.is_set
    finally:
        left.set()


class Leases:
    """One run's claims. They last while it is entered as a context and its process lives."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.run = f"{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
        self.progress: dict[str, Any] = {}
        """What `status` is to show of this run. Replace it whole, since a thread reads it."""
        self._held: set[str] = set()
        self._beats: list[str] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_alive, name="leases", daemon=True)

    def claim(self, key: str) -> bool:
        self.files.write(f"leases/{key}.{self.run}", b"")
        self._held.add(key)
        if key in self.elsewhere():
            self.release(key)
        return key in self._held

    def release(self, key: str) -> None:
        self.files.delete(f"leases/{key}.{self.run}")
        self._held.discard(key)

    def mark_needed(self, key: str, needed: bool) -> None:
        name = NEEDED + key
        if needed and name not in self._held:
            self.files.write(f"leases/{name}.{self.run}", b"")
            self._held.add(name)
        elif not needed and name in self._held:
            self.release(name)

    def announce_stop(self) -> None:
        self.files.write(f"leases/{STOPPING}.{self.run}", b"")
        self._held.add(STOPPING)

    def elsewhere(self) -> set[str]:
        return claimed(self.files, besides=self.run)

    def __enter__(self) -> "Leases":
        self._beat()
        self._tidy()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        with self.files.waiting(NO_RETRY), suppress(StoreError):  # They expire by themselves.
            for name in [*self._beats, *(f"leases/{key}.{self.run}" for key in self._held)]:
                self.files.delete(name)

    def _keep_alive(self) -> None:
        while not self._stop.wait(HEARTBEAT_SECONDS):
            with suppress(StoreError):  # The next beat may get through.
                self._beat()

    def _beat(self) -> None:
        name = _heartbeat(self.run, time.time())
        self.files.write_json(name, self.progress)
        self._beats.append(name)
        while len(self._beats) > 2:  # With two, a listing made during a swap still finds one.
            self.files.delete(self._beats.pop(0))

    def _tidy(self) -> None:
        _, beats = _listing(self.files)
        old = {run for run, beat in beats.items() if time.time() - beat > TIDY_AFTER_SECONDS}
        for name in self.files.names("leases"):
            if old.intersection(name.split(".")):
                self.files.delete(f"leases/{name}")
