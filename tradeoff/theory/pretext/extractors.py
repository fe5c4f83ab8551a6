"""The extractor f: a linear map, or a network with one tanh layer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tradeoff.seeding import generator
from tradeoff.theory.pretext.problem import Model

Backward = Callable[[np.ndarray], list[np.ndarray]]
"""From the gradient by a batch's features to the gradient by each parameter."""


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray

    @property
    def parameters(self) -> list[np.ndarray]:
        return [self.weights]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, Backward]:
        return self(x), lambda by_features: [x.T @ by_features]


@dataclass(frozen=True)
class Network:
    first: np.ndarray
    bias: np.ndarray
    second: np.ndarray

    @property
    def parameters(self) -> list[np.ndarray]:
        return [self.first, self.bias, self.second]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._hidden(x) @ self.second

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, Backward]:
        """Centres the batch's features, since the paper takes f to have mean zero."""
        hidden = self._hidden(x)

        def backward(by_features: np.ndarray) -> list[np.ndarray]:
            by_output = by_features - by_features.mean(axis=0)
            by_input = (by_output @ self.second.T) * (1 - hidden * hidden)
            return [x.T @ by_input, by_input.sum(axis=0), hidden.T @ by_output]

        output = hidden @ self.second
        return output - output.mean(axis=0), backward

    def _hidden(self, x: np.ndarray) -> np.ndarray:
        return np.tanh(x @ self.first + self.bias)


Extractor = Linear | Network


def start(model: Model, d_x: int, seed: int) -> Extractor:
    rng = generator(seed, "start")

    def uniform(fan_in: int, *shape: int) -> np.ndarray:
        return rng.uniform(-1, 1, shape) / np.sqrt(fan_in)

    if model.init == "identity":
        return Linear(np.eye(d_x, model.d_f))
    if not (width := model.hidden):
        return Linear(uniform(d_x, d_x, model.d_f))
    return Network(uniform(d_x, d_x, width), uniform(d_x, width), uniform(width, width, model.d_f))
