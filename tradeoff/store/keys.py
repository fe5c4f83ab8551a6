"""Canonical JSON and the hashes made from it."""

import hashlib
import json
from typing import Any

KEY_LENGTH = 20


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest_of(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:KEY_LENGTH]
