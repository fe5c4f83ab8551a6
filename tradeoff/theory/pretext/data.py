"""Samples of inputs x, pretext labels z and downstream labels y, one to a row."""

from typing import NamedTuple

import numpy as np

from tradeoff.seeding import generator
from tradeoff.theory.linalg import condense, rotation
from tradeoff.theory.pretext.problem import Data

NUM_TEST = 20_000


class Pairs(NamedTuple):
    x: np.ndarray
    target: np.ndarray

    def rows(self, index: np.ndarray | slice) -> "Pairs":
        return Pairs(self.x[index], self.target[index])

    def centred(self) -> "Pairs":
        return Pairs(self.x - self.x.mean(axis=0), self.target - self.target.mean(axis=0))

    def condensed(self) -> "Pairs":
        """A few rows that serve in place of these for any linear fit."""
        return Pairs(*np.hsplit(condense(np.hstack(self)), [self.x.shape[1]]))


class Triples(NamedTuple):
    x: np.ndarray
    z: np.ndarray
    y: np.ndarray


def pretext_pairs(data: Data, seed: int) -> Pairs:
    rng, count = generator(seed, "pretext samples"), data.pretext_samples
    x = rng.standard_normal((count, data.d_x))
    return Pairs(x, _z(data, x, rng.standard_normal((count, data.d_z))))


def labelled_pairs(data: Data, count: int, seed: int) -> Pairs:
    """A smaller count gives the first rows of a larger one."""
    normals = generator(seed, "labelled samples").standard_normal((count, data.d_x + data.d_y))
    x, noise = np.hsplit(normals, [data.d_x])
    return Pairs(x, _y(data, x, noise, seed))


def population(data: Data, seed: int) -> Triples:
    """Rows with exactly the distribution's second moments: a perfect test set for a linear map."""
    width = data.d_x + data.d_z + data.d_y
    return _triples(data, np.sqrt(width) * np.eye(width), seed)


def held_out(data: Data, seed: int) -> Triples:
    shape = (NUM_TEST, data.d_x + data.d_z + data.d_y)
    return _triples(data, generator(seed, "test samples").standard_normal(shape), seed)


def _triples(data: Data, normals: np.ndarray, seed: int) -> Triples:
    x, z_noise, y_noise = np.hsplit(normals, [data.d_x, data.d_x + data.d_z])
    return Triples(x, _z(data, x, z_noise), _y(data, x, y_noise, seed))


def _z(data: Data, x: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return x[:, : data.d_z] + data.noise * noise


def _y(data: Data, x: np.ndarray, noise: np.ndarray, seed: int) -> np.ndarray:
    basis = rotation(data.d_z, generator(seed, "rotation")) if data.rotate else np.eye(data.d_z)
    return x[:, : data.d_z] @ basis[:, : data.d_y] + data.noise * noise
