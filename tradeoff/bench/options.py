"""What the user may choose about a benchmark."""

from dataclasses import dataclass

from tradeoff.errors import InputError
from tradeoff.models.settings import BACKBONES

GROUPS = ("moco_v2", "simsiam", "views", "probe")


@dataclass(frozen=True)
class Options:
    only: tuple[str, ...] = GROUPS
    backbone: str = "resnet18"
    batch_size: int | None = None
    """By default 512 on a GPU, and 32 or 64 on a CPU."""
    rounds: int = 3
    compiled: bool | None = None
    """By default on, except on a CPU with no native bf16, where it would take too long."""

    def __post_init__(self) -> None:
        if unknown := set(self.only) - set(GROUPS):
            raise InputError(f"--only {min(unknown)}: choose from {', '.join(GROUPS)}.")
        if self.backbone not in BACKBONES:
            raise InputError(f"--backbone {self.backbone}: choose from {', '.join(BACKBONES)}.")
        if self.rounds < 1 or (self.batch_size is not None and not 2 <= self.batch_size <= 8192):
            raise InputError("Give --rounds 1 or more, and --batch-size from 2 to 8192.")
