"""The paper's probe: SGD at one fixed rate on unscaled features, scored at its last epoch."""

import math

import torch
from torch import Tensor

from tradeoff.seeding import permutation

RATE, MOMENTUM, BATCH_SIZE, EPOCHS = 5.0, 0.9, 256, 100


def paper_logits(x: Tensor, y: Tensor, queries: Tensor, num_classes: int, seed: int) -> Tensor:
    x = torch.nn.functional.pad(x, (0, 1), value=1.0)
    weights = x.new_zeros(num_classes, x.shape[1])
    velocity, one_hot = torch.zeros_like(weights), torch.eye(num_classes, device=x.device)
    step, num_steps = 0, EPOCHS * math.ceil(len(x) / BATCH_SIZE)
    for epoch in range(EPOCHS):
        order = torch.from_numpy(permutation(len(x), seed, "paper probe", epoch)).to(x.device)
        for rows in order.split(BATCH_SIZE):
            batch = x[rows]
            errors = (batch @ weights.T).softmax(dim=1).sub_(one_hot[y[rows]])
            velocity.addmm_(errors.T, batch, beta=MOMENTUM, alpha=1 / len(rows))
            weights.sub_(velocity, alpha=RATE * (1 + math.cos(math.pi * step / num_steps)) / 2)
            step += 1
    if not weights.isfinite().all():
        raise FloatingPointError("the paper's probe diverged on these features; use `linear`")
    return queries @ weights[:, :-1].T + weights[:, -1]
