"""Where Tune's records of each run are kept in the store."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from tradeoff.store.files import Files

EXPERIMENTS = "experiments"


def new_folder(sweep_name: str) -> str:
    return f"{EXPERIMENTS}/{sweep_name}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"


def saved_runs(files: Files, sweep_name: str) -> Iterator[str]:
    """Yields the folder of each of the sweep's runs that saved its state, newest first."""
    ours = re.compile(re.escape(sweep_name) + r"-\d{8}-\d{6}-\d{6}")
    for name in filter(ours.fullmatch, reversed(files.names(EXPERIMENTS))):
        folder = f"{EXPERIMENTS}/{name}"
        if any(found.startswith("experiment_state") for found in files.names(folder)):
            yield folder


def mark_complete(files: Files, folder: str, digest: str) -> None:
    """Notes that a run's records hold one finished trial for each step, and nothing else."""
    files.write(f"{folder}/complete-{digest}", b"")


def complete_run(files: Files, sweep_name: str, digest: str) -> str | None:
    """Returns the folder of the sweep's latest run, if it was marked complete with that digest."""
    folder = next(saved_runs(files, sweep_name), None)
    return folder if folder and files.size(f"{folder}/complete-{digest}") is not None else None
