"""Which sweep file used which stored copy of a user's own weights.

A path such as `./model` means other weights in each folder. So where the path does not exist, as in
a cluster's job, a sweep may only have the copy that it was itself given. A copy's folder holds an
empty file `sweeps/<time>.<digest of the sweep file>` for each such use.
"""

from contextlib import suppress

from tradeoff.models.card import CARD
from tradeoff.specs import digest_of
from tradeoff.store.files import unique_name
from tradeoff.store.store import Store

USES = "sweeps"


def record_use(store: Store, source: str, sweep_digest: str, folder: str) -> None:
    """Notes that the sweep's `source` is the copy in that folder of the store."""
    uses = _uses(store, source)
    if _newest(uses, sweep_digest) != folder:  # Numbered, since two machines' clocks may differ.
        store.files.write(f"{folder}/{USES}/{len(uses):06d}-{unique_name()}.{sweep_digest}", b"")


def last_used(store: Store, source: str, sweep_digest: str, sweep_name: str) -> str | None:
    """Returns the folder of the copy that this sweep file last used for `source`, if any."""
    uses = _uses(store, source)
    return _newest(uses, sweep_digest) or _of_earlier_version(store, source, sweep_name, uses)


def _uses(store: Store, source: str) -> dict[str, str]:
    """Returns the copy's folder for each recorded use."""
    top = f"{store.outside.root}/{digest_of(source)}"
    paths = (name.partition(f"/{USES}/") for name in store.files.names(top, recursive=True))
    return {use: f"{top}/{version}" for version, _, use in paths if use}


def _newest(uses: dict[str, str], sweep_digest: str) -> str | None:
    return uses.get(max((use for use in uses if use.endswith(f".{sweep_digest}")), default=""))


def _of_earlier_version(
    store: Store, source: str, sweep_name: str, uses: dict[str, str]
) -> str | None:
    """Finds the copy that the sweep's report lists, since earlier versions kept no other record.

    A store may hold no report. Then a sole copy is taken, unless another sweep's report lists it.
    """
    folders = store.outside.history(digest_of(source))
    for folder in (each for each in folders if each not in uses.values()):
        names = _reports_that_list(store, folder)
        if sweep_name in names or (len(folders) == 1 and not names):
            return folder
    return None


def _reports_that_list(store: Store, folder: str) -> set[str]:
    names = set()
    for name in store.files.names("reports"):
        with suppress(FileNotFoundError):
            key = digest_of(store.files.read_json(f"{folder}/{CARD}"))
            if key.encode() in store.files.read(f"reports/{name}/index.html"):
                names.add(name)
    return names
