"""What the user may choose about a benchmark."""

from dataclasses import dataclass
from pathlib import Path

from tradeoff.errors import InputError

GROUPS = ("moco_v2", "simsiam", "views", "probe")
SIDES = {
    "strong": "recipe: strong",
    "fast": "recipe: fast, widened",
    "patches": "whitened patches, no training",
    "whitened-pixels": "whitened pixels",
    "pixels": "pixels",
    "paper": "recipe: paper, tuned",
    "lightly": "lightly's recipe",
}
"""Of `accuracy`, each with its legend."""
BACKBONES = ("resnet18", "resnet50", "resnet_tiny")


@dataclass(frozen=True)
class Options:
    only: tuple[str, ...] = ()
    """By default every row of speed, or with `accuracy` every one of its sides."""
    backbone: str = "resnet18"
    batch_size: int | None = None
    """By default 512 on a GPU, and 32 or 64 on a CPU."""
    rounds: int = 3
    compiled: bool | None = None
    """By default on, except on a CPU with no native bf16, where it would take too long."""
    accuracy: Path | None = None
    """Labelled images, for the time to accuracy."""
    minutes: float | None = None
    """Of the longest run. By default 20, and half a minute in a check."""
    seeds: int = 1
    check: bool = False
    out: Path | None = None

    def folder(self) -> Path:
        """Where files go. It is made now, and not after the measurements."""
        folder = self.out or Path("tradeoff-bench")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--out {folder}: {error.strerror}. Give a folder.") from None
        return folder

    def __post_init__(self) -> None:
        known = [*GROUPS, *(SIDES if self.accuracy else ())]
        if unknown := set(self.only) - set(known):
            raise InputError(f"--only {min(unknown)}: choose from {', '.join(known)}.")
        if self.backbone not in BACKBONES:
            raise InputError(f"--backbone {self.backbone}: choose from {', '.join(BACKBONES)}.")
        if self.rounds < 1 or (self.batch_size is not None and not 2 <= self.batch_size <= 8192):
            raise InputError("Give --rounds 1 or more, and --batch-size from 2 to 8192.")
        if self.seeds < 1 or (self.minutes is not None and not 0 < self.minutes <= 1440):
            raise InputError("Give --seeds 1 or more, and --minutes above 0 and up to 1440.")
        if self.minutes and not (self.accuracy or self.check):
            raise InputError("--minutes is the length of a run of --accuracy. Give that too.")
