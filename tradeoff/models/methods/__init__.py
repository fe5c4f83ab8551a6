"""The built-in methods, one to a file with its settings.

Planning imports these modules, so they import torch only inside the functions that need it.
"""

from dataclasses import dataclass
from typing import Any

from tradeoff.models.methods.barlow_twins import BarlowTwins
from tradeoff.models.methods.base import MethodSettings
from tradeoff.models.methods.byol import BYOL
from tradeoff.models.methods.diet import DIET
from tradeoff.models.methods.dino import DINO
from tradeoff.models.methods.moco import MoCo
from tradeoff.models.methods.nnclr import NNCLR
from tradeoff.models.methods.rotation import Rotation
from tradeoff.models.methods.simclr import SimCLR
from tradeoff.models.methods.simsiam import SimSiam
from tradeoff.models.methods.vicreg import VICReg
from tradeoff.specs import Ref

METHODS: dict[str, type[MethodSettings]] = {
    "moco_v2": MoCo,
    "simsiam": SimSiam,
    "simclr": SimCLR,
    "nnclr": NNCLR,
    "byol": BYOL,
    "barlow_twins": BarlowTwins,
    "vicreg": VICReg,
    "rotation": Rotation,
    "diet": DIET,
    "dino": DINO,
}


@dataclass(frozen=True)
class MethodSpec:
    """A method as a key holds it."""

    name: str
    options: dict[str, Any]
    code: Ref | None = None
    """The source of a user's own method."""

    @property
    def settings(self) -> MethodSettings:
        known = METHODS.get(self.name)
        return known(**self.options) if known else MethodSettings()
