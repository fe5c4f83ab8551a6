"""What every probe shares: a task seen through frozen encoders, and a linear model on top."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tradeoff.evaluation.features import Features
from tradeoff.evaluation.fit import Candidate, Model, SplitName
from tradeoff.evaluation.task import Truth
from tradeoff.models.classifier import Classifier, Member
from tradeoff.models.encoder import Encoder

Readout = Sequence[str]
"""The names of some parts of the features, which are read side by side."""


@dataclass(frozen=True)
class Frozen:
    """A task's images, as the features of one or more frozen encoders."""

    features: Mapping[str, Features]
    """Of `train`, and of any `test` and `unlabeled`."""
    truth: Truth
    """Of the training images."""
    scaled_by: np.ndarray
    """The training rows whose features set the scale. They cost no label, and by a few labelled
    images alone a feature that is rarely active would get a huge scale."""
    device: torch.device
    encoders: Sequence[Callable[[], Encoder]] = ()
    """Loads each encoder. Only a model that is saved needs them."""
    pool_rows: Sequence[int] | np.ndarray = ()
    """The rows of the features `unlabeled` that may be read. None is a copy of a scored image."""


class Probe(Candidate):
    """A way to fit on frozen features. It may keep what its draws and budgets share."""

    def __init__(self, frozen: Frozen) -> None:
        self.frozen, self.truth, self.device = frozen, frozen.truth, frozen.device
        self.features = frozen.features["train"]
        self.num_test = len(frozen.features.get("test", ()))
        self.pool_rows = np.asarray(frozen.pool_rows, int)

    def read(self, readout: Readout, rows: np.ndarray) -> Tensor:
        """The features of training images, on the device."""
        return self.features.read(readout, rows).to(self.device)

    def targets(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.truth.targets(rows)).to(self.device)

    def outputs(
        self, models: Sequence[Model], split: SplitName, rows: np.ndarray
    ) -> list[np.ndarray]:
        """Reads each readout once, for all the linear models on it."""
        found: dict[Model, np.ndarray] = {}
        by_readout: dict[tuple[str, ...], list[LinearModel]] = {}
        for model in models:
            if isinstance(model, LinearModel):
                by_readout.setdefault(tuple(model.linear.readout), []).append(model)
        for alike in by_readout.values():
            together = Linear.side_by_side([model.linear for model in alike])
            outputs = together(self.frozen.features[split], rows).cpu().numpy()
            found.update(zip(alike, np.split(outputs, len(alike), axis=1), strict=True))
        return [found[m] if m in found else m.outputs(split, rows) for m in models]


@dataclass(frozen=True)
class Linear:
    """The map (features - mean) @ weight + bias, on a readout."""

    readout: Readout
    mean: Tensor
    weight: Tensor
    """[features, outputs]."""
    bias: Tensor

    @classmethod
    def side_by_side(cls, maps: Sequence["Linear"]) -> "Linear":
        """One map with the outputs of several, which have the same readout."""
        first = maps[0]
        bias = torch.cat([each.bias + (first.mean - each.mean) @ each.weight for each in maps])
        return cls(first.readout, first.mean, torch.cat([x.weight for x in maps], dim=1), bias)

    def __call__(self, features: Features, rows: np.ndarray) -> Tensor:
        blocks = (block.to(self.mean.device) for block in features.blocks(self.readout, rows))
        return torch.cat([self.bias.addmm(block.sub_(self.mean), self.weight) for block in blocks])

    def layer(self) -> dict[str, Tensor]:
        """The state of an `nn.Linear` that gives the same outputs."""
        bias = self.bias - (self.mean.double() @ self.weight.double()).float()
        return {"weight": self.weight.T.cpu().contiguous(), "bias": bias.cpu()}


class LinearModel(Model):
    def __init__(
        self, frozen: Frozen, linear: Linear, offset: np.ndarray, calibrated: bool, **columns: Any
    ) -> None:
        super().__init__(frozen.truth, offset, calibrated, **columns)
        self.frozen, self.linear = frozen, linear

    def outputs(self, split: SplitName, rows: np.ndarray) -> np.ndarray:
        return self.linear(self.frozen.features[split], rows).cpu().numpy()

    def network(self) -> Classifier:
        used = self.frozen.features["train"].by_encoder(self.linear.readout)
        members = [Member(self.frozen.encoders[n](), parts) for n, parts in used.items()]
        return Classifier(members, self.linear.layer())
