"""Types for the fields of settings. pydantic enforces their limits, but nothing here imports it."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

INLINE = {"inline": True}
"""Metadata of a field that the sweep file does not name: its contents stand in its place."""


@dataclass(frozen=True)
class Limits:
    gt: float | None = None
    ge: float | None = None
    lt: float | None = None
    le: float | None = None

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> dict[str, Any]:
        limits = {name: limit for name, limit in asdict(self).items() if limit is not None}
        finite = {"allow_inf_nan": False} if source is float else {}
        return {**handler(source), **limits, **finite}


Count = Annotated[int, Limits(ge=1, le=10**9)]
Seed = Annotated[int, Limits(ge=0, lt=2**32)]
BatchSize = Annotated[int, Limits(ge=2, le=2**16)]
Width = Annotated[int, Limits(ge=1, le=2**16)]
Positive = Annotated[float, Limits(gt=0)]
NonNegative = Annotated[float, Limits(ge=0)]
Fraction = Annotated[float, Limits(gt=0, le=1)]
Probability = Annotated[float, Limits(ge=0, le=1)]
BelowOne = Annotated[float, Limits(ge=0, lt=1)]
