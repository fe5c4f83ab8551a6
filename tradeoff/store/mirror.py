"""Keeping a copy of a local folder in the store, by sending only what has changed."""

import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tradeoff.errors import StoreError
from tradeoff.store.files import Files

WRITERS = 16
SETTLED_SECONDS = 2.0


class Mirror:
    """While it is entered, a thread pushes every `seconds`. Call `push` for the rest."""

    def __init__(self, local: Path, files: Files, folder: str, seconds: float) -> None:
        self.local, self.files, self.folder, self.seconds = local, files, folder, seconds
        self._sent: dict[Path, int] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_pushing, name="mirror", daemon=True)

    def __enter__(self) -> "Mirror":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def push(self, count: Callable[[int, int], None] = lambda done, total: None) -> None:
        """The folder's own files go last, since they may name what is in its subfolders."""
        paths = self._paths()
        inner = [path for path in paths if path.parent != self.local]
        threads = ThreadPoolExecutor(WRITERS)
        try:
            for done, _ in enumerate(threads.map(self._send, inner)):
                count(done, len(paths))
        finally:
            threads.shutdown(cancel_futures=True)
        for path in paths:
            if path.parent == self.local:
                self._send(path)
        count(len(paths), len(paths))

    def _paths(self) -> list[Path]:
        return [path for path in self.local.rglob("[!.]*") if path.is_file()]

    def _send(self, path: Path, settled_seconds: float = 0) -> None:
        data = path.read_bytes()
        if settled_seconds and time.time() - path.stat().st_mtime < settled_seconds:
            return  # It may be half written.
        if self._sent.get(path) != (checksum := zlib.crc32(data)):
            self.files.write(f"{self.folder}/{path.relative_to(self.local)}", data)
            self._sent[path] = checksum

    def _keep_pushing(self) -> None:
        def send(path: Path) -> None:
            if not self._stop.is_set():
                self._send(path, SETTLED_SECONDS)

        while not self._stop.wait(self.seconds):
            with suppress(StoreError, OSError), ThreadPoolExecutor(WRITERS) as threads:
                list(threads.map(send, self._paths()))  # What fails goes with the next push.
