"""Canonical JSON and the hashes made from it."""

import hashlib
import json
from pathlib import Path
from typing import Any

from data_prep.manifest import File

KEY_LENGTH = 20


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest_of(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:KEY_LENGTH]


def describe_file(path: Path) -> File:
    with path.open("rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    return File(path.name, path.stat().st_size, sha256)
