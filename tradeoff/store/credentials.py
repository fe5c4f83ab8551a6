"""Keeping credentials out of configs, logs and reports."""

import os
from urllib.parse import parse_qs

from tradeoff.errors import InputError

SECRET_WORDS = ("secret", "token", "password", "access_key", "api_key", "credential")
SHORTEST_SECRET = 12  # Shorter values are switches, such as TOKENIZERS_PARALLELISM=false.


def refuse_credentials(uri: str) -> None:
    """The URI goes into configs, logs and reports. This message must not repeat it."""
    scheme, _, rest = uri.partition("://")
    place, _, query = rest.partition("?")
    user = place.rpartition("@")[0]
    names = " ".join(parse_qs(query)).lower()
    has_key = scheme == "s3" and "@" in place.partition("/")[0]
    if ":" in user or has_key or any(word in names for word in (*SECRET_WORDS, "sig")):
        raise InputError(
            "The store's URI holds credentials, which would end up in logs and reports. Remove "
            "them, and use an instance role or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )


def redact(text: str) -> str:
    """Puts a variable's name where an error message quotes its secret value."""
    for name, value in os.environ.items():
        if len(value) >= SHORTEST_SECRET and any(word in name.lower() for word in SECRET_WORDS):
            text = text.replace(value, f"<{name}>")
    return text
