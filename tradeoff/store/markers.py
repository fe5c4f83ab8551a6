"""Finished steps. Each attempt writes its own folder, and then a marker that names it."""

import json
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from data_prep.manifest import File
from tradeoff.errors import DamagedError, StoreError
from tradeoff.specs import digest_of
from tradeoff.store.files import Files, unique_name
from tradeoff.store.leases import in_use

ROWS, HISTORY = "rows.json", "history.json"
STEPS, DISPOSABLE = "steps", "features"
FEATURE_INDEX = "features-by-encoder"
"""Holds an empty file `<encoder key>/<features key>` for each, so that they can be found."""
"""The folders of the steps' files. The second is safe to delete."""
READERS = 16


@dataclass(frozen=True)
class Marker:
    key: str
    kind: str
    attempt: str
    digest: str
    """Of the files that children may read. The history holds timings, so it stays out."""
    parents: dict[str, str]
    """The digest that each parent, by key, had."""
    files: dict[str, File]
    settings: dict[str, Any]
    info: dict[str, Any]
    """Facts for children and for the report."""
    metrics: dict[str, Any]
    """The last report to Tune."""
    ran: dict[str, Any]
    """Recorded, not keyed: `seconds`, `gpus`, `cpus`, `device`, `precision`, `versions`."""
    disposable: bool = False

    @property
    def folder(self) -> str:
        return f"{DISPOSABLE if self.disposable else STEPS}/{self.key}/{self.attempt}"


def choose(candidates: Sequence[Marker], parents: Mapping[str, str]) -> Marker | None:
    """The first attempt that was made from these parents."""
    return next((marker for marker in candidates if marker.parents == parents), None)


@dataclass
class Attempts:
    """What the store holds of one step."""

    whole: list[Marker] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    """What is wrong with the others."""
    incomplete: list[Marker] = field(default_factory=list)
    """Those of the others whose markers can be read."""


class Markers:
    def __init__(self, files: Files) -> None:
        self.files = files

    def commit(self, key: str, outputs: Path, **fields: Any) -> Marker:
        """Uploads the files in `outputs`. If anything fails there is no marker.

        If another writer has finished the step meanwhile, its marker stands and is returned.
        """
        described = {path.name: File.of(path) for path in sorted(outputs.iterdir())}
        hashes = {name: file.sha256 for name, file in described.items() if name != HISTORY}
        earlier = self.files.names(f"markers/{key}")
        attempt = f"{len(earlier):03d}-{unique_name()}"  # A later finisher sorts later.
        marker = Marker(key, attempt=attempt, digest=digest_of(hashes), files=described, **fields)
        try:
            for name in described:
                self.files.upload(outputs / name, f"{marker.folder}/{name}")
            rival = choose(self.of(key), marker.parents)
        except StoreError:
            self.files.delete_folder(marker.folder)
            raise
        if rival:  # Its children may have started, and ours could sort before it.
            self.files.delete_folder(marker.folder)
            return rival
        self.files.write_json(f"markers/{key}/{attempt}.json", asdict(marker))
        return marker

    def get(self, key: str, attempt: str) -> Marker:
        path = f"markers/{key}/{attempt}.json"
        try:
            raw = self.files.read_json(path)
            raw["files"] = {name: File(**file) for name, file in raw["files"].items()}
            return Marker(**raw)
        except (FileNotFoundError, DamagedError, TypeError, KeyError, AttributeError):
            problem = f"{self.files.uri(path)} is missing or damaged"
            raise DamagedError(f"{problem}. Run the sweep again.") from None

    def of(self, key: str) -> list[Marker]:
        """The attempts that are whole."""
        return self.attempts(key).whole

    def attempts(self, key: str) -> Attempts:
        names = self.files.names(f"markers/{key}")
        return self._check(key, names, self._sizer(f"/{key}")) if names else Attempts()

    def keys(self) -> list[str]:
        return self.files.names("markers")

    def of_all(self, keys: Iterable[str]) -> dict[str, Attempts]:
        """Two listings, then parallel reads: a sweep can have thousands of steps on S3."""
        wanted, names = set(keys), dict[str, list[str]]()
        for path in self.files.names("markers", recursive=True) if wanted else ():
            key, _, name = path.partition("/")
            if key in wanted:
                names.setdefault(key, []).append(name)
        if not names:
            return {}
        size = self._sizer("")  # After the markers, since they are written last.
        with ThreadPoolExecutor(READERS) as threads:
            each = map if self.files.is_folder else threads.map
            found = each(lambda key: self._check(key, names[key], size), names)
            return dict(zip(names, found, strict=True))

    def rows(self, marker: Marker) -> list[dict[str, Any]]:
        return self._table(marker, ROWS)

    def history(self, marker: Marker) -> list[dict[str, Any]]:
        return self._table(marker, HISTORY)

    def read(self, marker: Marker, name: str) -> bytes:
        """A small file of a finished step, checked against its hash."""
        path = f"{marker.folder}/{name}"
        return self.files.read_checked(path, marker.files[name], self.remedy(marker.key))

    def remedy(self, key: str) -> str:
        return f"Delete {self.files.uri(f'markers/{key}')} and run the sweep again."

    def trim_disposable(self, limit_bytes: float, keep: Collection[str] = ()) -> None:
        """Deletes the oldest disposable steps until the rest fit the limit.

        The keys in `keep` stay, and so does all that a living run is making or still needs.
        """
        with suppress(StoreError):  # It only tidies.
            sizes, ages = Counter[str](), {}
            for path, size in self.files.sizes(DISPOSABLE, recursive=True).items():
                key, _, attempt = path.partition("/")
                sizes[key], ages[key] = sizes[key] + size, attempt.partition("-")[2]
            if sizes.total() <= limit_bytes:
                return
            spared = {*keep, *in_use(self.files)}  # Read second, since leases are written first.
            for key in sorted(ages.keys() - spared, key=ages.__getitem__):
                if sizes.total() > limit_bytes:
                    self.files.delete_folder(f"markers/{key}")
                    self.files.delete_folder(f"{DISPOSABLE}/{key}")
                    del sizes[key]

    def _sizer(self, below: str) -> Callable[[str], int | None]:
        sizers = {top: self.files.sizer(top + below) for top in (STEPS, DISPOSABLE)}
        return lambda path: sizers[path.partition("/")[0]](path)

    def _check(self, key: str, names: list[str], size: Callable[[str], int | None]) -> Attempts:
        """Sizes only, which is quick. Whoever reads a file checks its content."""
        found = Attempts()
        for name in names:
            try:
                marker = self.get(key, name.removesuffix(".json"))
            except DamagedError:
                found.damage.append(f"markers/{key}/{name} is unreadable")
                continue
            before = len(found.damage)
            for file in marker.files.values():
                path = f"{marker.folder}/{file.name}"
                if (has := size(path)) is None:
                    found.damage.append(f"{path} is missing")
                elif has != file.num_bytes:
                    found.damage.append(f"{path} has {has:,} bytes, not {file.num_bytes:,}")
            (found.whole if len(found.damage) == before else found.incomplete).append(marker)
        return found

    def _table(self, marker: Marker, name: str) -> list[dict[str, Any]]:
        return json.loads(self.read(marker, name)) if name in marker.files else []


class Failures:
    """Why a step's last attempt failed."""

    def __init__(self, files: Files) -> None:
        self.files = files

    def record(self, key: str, message: str, details: str) -> None:
        failure = {"message": message, "details": details, "time": time.time()}
        self.files.write_json(f"failures/{key}/{unique_name()}.json", failure)

    def clear(self, key: str) -> None:
        self.files.delete_folder(f"failures/{key}")

    def keys(self) -> list[str]:
        return self.files.names("failures")

    def latest(self, keys: Iterable[str]) -> dict[str, str]:
        wanted = set(keys)
        names = {name.partition("/")[0]: name for name in self.files.names("failures", True)}
        messages = {}
        for key in wanted & names.keys():
            try:
                messages[key] = self.files.read_json(f"failures/{names[key]}")["message"]
            except FileNotFoundError:  # A new run has just taken the step up again.
                continue
            except (DamagedError, TypeError, KeyError):
                messages[key] = "the record of its error is damaged"
        return messages
