"""Each loss against a slow version in plain Python or NumPy, in float64."""

import math

import numpy as np
import pytest
import torch

from tradeoff.models.heads import unit
from tradeoff.models.layers import Queue
from tradeoff.models.methods.barlow_twins import redundancy_loss
from tradeoff.models.methods.byol import regression_loss
from tradeoff.models.methods.moco import info_nce
from tradeoff.models.methods.nnclr import neighbour_loss
from tradeoff.models.methods.simclr import nt_xent
from tradeoff.models.methods.simsiam import negative_cosine
from tradeoff.models.methods.vicreg import vicreg_terms

B, D = 16, 6


def normal(rows, seed):
    return torch.randn(rows, D, generator=torch.Generator().manual_seed(seed))


FIRST, SECOND = normal(B, 0), normal(B, 0) + normal(B, 1)


def cosine(a, b):
    a, b = a.tolist(), b.tolist()
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def surprise(anchor, positive, candidates, temperature):
    total = sum(math.exp(cosine(anchor, other) / temperature) for other in candidates)
    return -math.log(math.exp(cosine(anchor, positive) / temperature) / total)


def agrees(ours, terms):
    return ours.item() == pytest.approx(np.mean(terms), rel=1e-5)


@pytest.mark.parametrize("queue_size", [15, 16, 17])
def test_moco(queue_size):
    queue = unit(normal(queue_size, 2))
    slow = [surprise(q, k, [k, *queue], 0.1) for q, k in zip(FIRST, SECOND, strict=True)]
    assert agrees(info_nce(unit(FIRST), unit(SECOND), queue, 0.1), slow)


@pytest.mark.parametrize("queue_size", [15, 16, 17, 40])
def test_the_queue_holds_the_newest_keys(queue_size):
    queue, pushed = Queue(queue_size, D), []
    for step in range(4):
        queue.push(normal(B, step))
        pushed = normal(B, step).tolist() + pushed
    assert queue.keys.tolist() == pushed[:queue_size]


def test_simsiam_and_its_stop_gradient():
    p, z = FIRST.clone().requires_grad_(), SECOND.clone().requires_grad_()
    loss = negative_cosine(p, z)
    assert agrees(loss, [-cosine(a, b) for a, b in zip(FIRST, SECOND, strict=True)])
    loss.backward()
    assert z.grad is None and p.grad.abs().sum() > 0


def test_simclr():
    z = [*FIRST, *SECOND]
    slow = [surprise(z[i], z[(i + B) % (2 * B)], z[:i] + z[i + 1 :], 0.5) for i in range(2 * B)]
    assert agrees(nt_xent(torch.stack([FIRST, SECOND]), 0.5), slow)


def test_nnclr():
    support = unit(normal(17, 2))
    nearest = [max(support, key=lambda s, z=z: cosine(s, z)) for z in FIRST]
    slow = [surprise(n, p, SECOND, 0.1) for n, p in zip(nearest, SECOND, strict=True)]
    assert agrees(neighbour_loss(FIRST, SECOND, support, 0.1), slow)


def test_byol():
    pairs = zip(FIRST.double().numpy(), SECOND.double().numpy(), strict=True)
    slow = [np.sum((q / np.linalg.norm(q) - z / np.linalg.norm(z)) ** 2) for q, z in pairs]
    assert agrees(regression_loss(FIRST, SECOND), slow)


def test_barlow_twins():
    c = np.corrcoef(FIRST.numpy().T, SECOND.numpy().T)[:D, D:]
    terms = [(1 - c[i, j]) ** 2 if i == j else 0.05 * c[i, j] ** 2 for i, j in np.ndindex(D, D)]
    assert redundancy_loss(FIRST, SECOND, 0.05).item() == pytest.approx(sum(terms), rel=1e-4)


def test_vicreg():
    a, b = FIRST.double().numpy() / 2, SECOND.double().numpy()
    hinges = [max(0, 1 - math.sqrt(np.var(x, ddof=1) + 1e-4)) for z in (a, b) for x in z.T]
    covariance = sum(np.cov(z.T)[i, j] ** 2 for z in (a, b) for i, j in np.ndindex(D, D) if i != j)
    expected = np.mean((a - b) ** 2), np.mean(hinges), covariance / D
    assert [term.item() for term in vicreg_terms(FIRST / 2, SECOND)] == pytest.approx(
        expected, 1e-5
    )
