"""The simulated data of section 6.1, and how Algorithm 2 learns its extractor f."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from tradeoff.fields import Limits

MAX_NUMBERS = 50_000_000
"""In one sample, which is 400 MB."""
Dimension = Annotated[int, Limits(ge=1, le=1024)]
Init = Literal["random", "identity"]
Solver = Literal["adam", "gradient_descent", "closed_form"]
Distance = Literal["squared", "euclidean", "manhattan"]


@dataclass(frozen=True)
class Data:
    """x is standard normal, z is its first d_z coordinates, and y its first d_y, plus noise."""

    d_x: Dimension = 100
    d_z: Dimension = 80
    d_y: Dimension = 5
    pretext_samples: Annotated[int, Limits(ge=2, le=10**6)] = 20_000
    noise: Annotated[float, Limits(ge=0, le=10)] = 0.01
    """The standard deviation of the noise on z and on y."""
    rotate: bool = False
    """Makes y a random subspace of z's coordinates, so that no start can know it."""

    def __post_init__(self) -> None:
        if not self.d_x >= self.d_z >= self.d_y:
            raise ValueError(
                f"needs d_x >= d_z >= d_y, but they are {self.d_x}, {self.d_z} and {self.d_y}. "
                "Change one"
            )
        if self.pretext_samples > self.max_samples:
            raise ValueError(
                f"`pretext_samples` can be at most {self.max_samples:,} at these dimensions. "
                "Lower it"
            )

    @property
    def max_samples(self) -> int:
        return MAX_NUMBERS // (self.d_x + self.d_z)


@dataclass(frozen=True)
class Model:
    d_f: Dimension = 5
    penalty: Annotated[float, Limits(ge=0, le=10**6)] = 0.1
    """Lambda."""
    hidden: Annotated[int, Limits(ge=0, le=1024)] = 0
    """The width of f's tanh layer. 0 makes f linear."""
    init: Init = "random"
    distance: Distance = "squared"
    """g(rho) in the general loss of section 5.1. `squared` gives equation 2."""
    solver: Solver | None = None
    learning_rate: Annotated[float, Limits(gt=0, le=1000)] | None = None
    steps: Annotated[int, Limits(ge=0, le=100_000)] | None = None
    batch_size: Annotated[int, Limits(ge=2, le=10**6)] | None = None
    """Pretext samples in one step. A linear f under the squared distance always uses them all."""

    def __post_init__(self) -> None:
        if self.init == "identity" and self.hidden:
            raise ValueError("`init: identity` needs a linear f. Remove it, or remove `hidden`")
        if self.solver == "closed_form" and (not self.uses_moments or self.init != "random"):
            raise ValueError(
                "`solver: closed_form` is for a linear f under the squared distance, and has no "
                "start. Remove `hidden`, `distance` and `init`, or choose another solver"
            )
        if not self.uses_moments and self.batch_size is not None and self.batch_size <= self.d_f:
            raise ValueError(
                f"any f fits a batch of {self.batch_size} exactly, so the penalty would do "
                "nothing. Raise `batch_size` well above `d_f`"
            )

    @property
    def uses_moments(self) -> bool:
        """Whether the loss depends on the samples through their second moments alone."""
        return not self.hidden and self.distance == "squared"

    def completed(self) -> "Model":
        """With defaults for the settings that apply, and None for those that do not."""
        if self.solver == "closed_form":
            return replace(self, learning_rate=None, steps=None, batch_size=None)
        # Run for long, the identity start forgets the answer and collapses like any other.
        brief = self.init == "identity"
        solver = self.solver or ("gradient_descent" if brief else "adam")
        return replace(
            self,
            solver=solver,
            learning_rate=self.learning_rate or (0.01 if solver == "adam" else 0.05),
            steps=(100 if brief else 1000) if self.steps is None else self.steps,
            batch_size=None if self.uses_moments else self.batch_size or max(1024, 8 * self.d_f),
        )
