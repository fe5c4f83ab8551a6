"""Step 2 of Algorithm 2: learning f, by gradient steps or in closed form."""

from collections.abc import Callable, Iterator
from itertools import count, repeat

import numpy as np

from tradeoff.errors import DivergedError
from tradeoff.seeding import permutation
from tradeoff.theory.linalg import least_squares, truncated_svd
from tradeoff.theory.pretext.data import Pairs, Triples
from tradeoff.theory.pretext.extractors import Extractor, Linear, start
from tradeoff.theory.pretext.loss import training_loss
from tradeoff.theory.pretext.problem import Model

Direction = Callable[[np.ndarray], np.ndarray]
"""From one parameter's successive gradients to the directions of its steps."""


def optimal_extractor(sample: Triples, d_f: int, penalty: float) -> Linear:
    """The linear f that minimises equation 1 on the sample.

    These are the top eigenvectors of Sxy Syx - penalty * Sxz Szx against Sxx.
    """
    whitened, scales, directions = truncated_svd(sample.x)
    with_y, with_z = whitened.T @ sample.y, whitened.T @ sample.z
    _, vectors = np.linalg.eigh(with_y @ with_y.T - penalty * with_z @ with_z.T)
    top = vectors[:, ::-1][:, :d_f]
    return Linear(directions.T / scales @ top * np.sqrt(len(sample.x)))


def train(labelled: Pairs, pretext: Pairs, model: Model, seed: int) -> tuple[Extractor, bool]:
    """f, and whether training diverged, in that it left the loss higher than it found it."""
    model = model.completed()
    if model.uses_moments:
        labelled, pretext = labelled.condensed(), pretext.condensed()
    if model.solver == "closed_form":
        guessed_y = pretext.x @ least_squares(*labelled)
        return optimal_extractor(Triples(*pretext, guessed_y), model.d_f, model.penalty), False
    f = start(model, pretext.x.shape[1], seed)
    try:
        with np.errstate(over="raise", invalid="raise"):
            before, _ = training_loss(f, labelled, pretext, model)
            _descend(f, labelled, _batches(pretext, model.batch_size, seed), model)
            after, _ = training_loss(f, labelled, pretext, model)
    except (FloatingPointError, np.linalg.LinAlgError) as error:
        raise DivergedError(
            f"Training f failed ({error}). Lower `learning_rate`, or scale the data to variance 1."
        ) from None
    return f, not after <= before + 1e-9 * (1 + abs(before))


def _descend(f: Extractor, labelled: Pairs, batches: Iterator[Pairs], model: Model) -> None:
    """Changes f in place."""
    assert model.steps is not None and model.learning_rate is not None
    directions = [_adam() if model.solver == "adam" else np.asarray for _ in f.parameters]
    for _ in range(model.steps):
        _, gradients = training_loss(f, labelled, next(batches), model)
        for parameter, direction, gradient in zip(f.parameters, directions, gradients, strict=True):
            parameter -= model.learning_rate * direction(gradient)


def _batches(pretext: Pairs, size: int | None, seed: int) -> Iterator[Pairs]:
    length = len(pretext.x)
    if size is None or size >= length:
        yield from repeat(pretext)
    else:
        for epoch in count():
            order = permutation(length, seed, "pretext order", epoch)
            yield from map(pretext.rows, order[: length - length % size].reshape(-1, size))


def _adam(decay: float = 0.9, square_decay: float = 0.999, floor: float = 1e-8) -> Direction:
    mean, square, steps = np.zeros(()), np.zeros(()), count(1)

    def direction(gradient: np.ndarray) -> np.ndarray:
        nonlocal mean, square
        step = next(steps)
        mean = decay * mean + (1 - decay) * gradient
        square = square_decay * square + (1 - square_decay) * gradient * gradient
        return mean / (1 - decay**step) / (np.sqrt(square / (1 - square_decay**step)) + floor)

    return direction
