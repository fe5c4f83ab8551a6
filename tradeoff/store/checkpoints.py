"""A running step's saved states. A file's name holds its hash, so damage shows on reading."""

import hashlib
from contextlib import suppress

from tradeoff.store.files import Files

KEEP = 2


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Checkpoints:
    """`lineage` is a hash of the parents' digests: a state made from other parents is no use."""

    def __init__(self, files: Files, key: str, lineage: str) -> None:
        self.files, self.folder = files, f"checkpoints/{key}/{lineage}"

    def newest(self) -> bytes | None:
        """The newest state that is whole."""
        for name in reversed(self.files.names(self.folder)):
            with suppress(FileNotFoundError):  # Another writer of this step has pruned it.
                data = self.files.read(f"{self.folder}/{name}")
                if name.endswith(f"-{_hash(data)}.safetensors"):
                    return data
                self.files.delete(f"{self.folder}/{name}")
        return None

    def save(self, step: int, data: bytes) -> None:
        self.files.write(f"{self.folder}/{step:010d}-{_hash(data)}.safetensors", data)
        for name in self.files.names(self.folder)[:-KEEP]:
            self.files.delete(f"{self.folder}/{name}")


def clear_checkpoints(files: Files, key: str) -> None:
    files.delete_folder(f"checkpoints/{key}")


def saved_updates(files: Files, key: str) -> int:
    """How many updates the step's newest checkpoint holds."""
    names = files.names(f"checkpoints/{key}", recursive=True)
    numbers = [name.rpartition("/")[2][:10] for name in names]
    return max((int(number) for number in numbers if number.isdecimal()), default=0)
