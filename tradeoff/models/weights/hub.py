"""Downloading from the Hugging Face Hub, and saying plainly why a download failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

NOT_FOUND, REFUSED = 404, (401, 403)
ANSWER_SECONDS = 8
NO_INTERNET = (
    "this machine cannot reach the Hugging Face Hub. If it is a node of a cluster, first run "
    "`tradeoff audit` with the same sweep and --store on a machine that can, such as the one that "
    "you submit from. That copies the weights into the store. Otherwise check the connection"
)


def download(repository: str, file: str) -> Path | None:
    """None if the repository has no such file. A name may end in `@REVISION`."""
    from huggingface_hub import hf_hub_download

    name, _, revision = repository.partition("@")
    with explained(name):
        try:
            return Path(hf_hub_download(name, file, revision=revision or None))
        except Exception as error:
            if _status(error) == NOT_FOUND:
                return None
            raise


@contextmanager
def explained(repository: str) -> Iterator[None]:
    """Turns a failed download in its block into a ValueError that gives the cause and the remedy.

    The client calls every failure a lost connection, and lets a parser's errors through. Where the
    Hub cannot be reached it would retry for a minute, so it is told to use only its cache.
    """
    from huggingface_hub import constants

    offline = not _answers()
    try:
        with patch.object(constants, "HF_HUB_OFFLINE", offline):
            yield
    except Exception as error:
        if offline:
            raise ValueError(NO_INTERNET) from None
        kept = Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"
        if (status := _status(error)) in REFUSED:
            problem = (
                f"the Hub refused it (HTTP {status}). Check the name. For a private or gated "
                "model, ask for access on its page and run `hf auth login`"
            )
        elif status:
            problem = f"the Hub answered HTTP {status}. Check the name, or try again later"
        else:
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
            remedy = f"If it fails again, delete {kept}" if kept.exists() else "Try again"
            problem = f"its download failed or is damaged ({reason}). {remedy}"
        raise ValueError(problem) from None


def _answers() -> bool:
    """Asks the Hub once, through the client's own session, which knows the user's proxies."""
    from huggingface_hub import constants, get_session

    try:
        get_session().head(constants.ENDPOINT, timeout=ANSWER_SECONDS)
    except Exception:  # Its type depends on the client's version.
        return False
    return True


def _status(error: BaseException | None) -> int | None:
    """The HTTP error behind this one, if any."""
    while error:
        status = getattr(getattr(error, "response", None), "status_code", 0)
        if status >= 400:
            return status
        error = error.__cause__
    return None
