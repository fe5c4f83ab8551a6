"""Making a user's own code importable in a trial, exactly as it was when its key was made."""

import atexit
import importlib
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from data_prep.temporary import scratch
from tradeoff.engine.job import Job
from tradeoff.specs import Ref, digest_of
from tradeoff.study.sections.plugins import collect_sources, find_root

_written: dict[str, str] = {}
"""The files that this process has put on its path."""


def make_importable(job: Job, name: str, code: Ref | None) -> None:
    """The source comes from the submission, never from the store."""
    if code is None:
        return
    if code.key not in job.inputs:
        raise RuntimeError(f"the sweep does not name `{name}`, so it is not imported")
    module = job.location(code)["module"]
    if job.location(code)["sources"] is not None:
        # All the sweep's at once: Python looks for a package's modules where it found the first.
        shipped = [location.get("sources") or {} for location in job.inputs.values()]
        _write_to_path({file: text for sources in shipped for file, text in sources.items()})
    elif not (root := find_root(module)) or digest_of(collect_sources(root, module)) != code.key:
        raise RuntimeError(f"install the driver's version of `{module}` on every node")


def _write_to_path(sources: Mapping[str, str]) -> None:
    if sources == _written:
        return
    until_exit = ExitStack()
    folder = until_exit.enter_context(scratch())
    atexit.register(until_exit.close)
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    earlier = {Path(name).parts[0].removesuffix(".py") for name in _written}
    for module in [name for name in sys.modules if name.partition(".")[0] in earlier]:
        del sys.modules[module]
    _written.clear()
    _written.update(sources)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
