"""Making a user's own code importable in a trial, exactly as it was when its key was made."""

import atexit
import importlib
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tradeoff.steps.job import Job
from tradeoff.store.keys import digest_of
from tradeoff.sweep.contrastive.plugins import collect_sources, find_root

_installed: set[str] = set()


def importable(job: Job, keyed: Mapping[str, Any]) -> str:
    """The name of a method or a backbone, ready to be built.

    The source comes from the submission, never from the store.
    """
    digest = keyed["code"]
    if digest is not None and digest not in _installed:
        if digest not in job.inputs:
            raise RuntimeError(f"the sweep does not name `{keyed['name']}`, so it is not imported")
        module, sources = job.inputs[digest]["module"], job.inputs[digest]["sources"]
        if sources is not None:
            _write_to_path(sources)
        elif not (root := find_root(module)) or digest_of(collect_sources(root, module)) != digest:
            raise RuntimeError(f"install the driver's version of `{module}` on every node")
        _installed.add(digest)
    return keyed["name"]


def _write_to_path(sources: Mapping[str, str]) -> None:
    folder = Path(tempfile.mkdtemp(prefix="tradeoff-plugin-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
