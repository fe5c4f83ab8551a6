"""Each optimiser against another implementation, and inside the step."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend

from tests.training.small import (
    CPU,
    KeptCheckpoints,
    recipe,
    small_feed,
    small_method,
    small_trainer,
    step_inputs,
)
from tradeoff.training.optimizers import LARS, AdamW, Muon, optimizers, orthogonalise
from tradeoff.training.step import Optimized, TrainStep

RATE, DECAY = 0.03, 0.1
every_optimizer = pytest.mark.parametrize("name", [name for name in optimizers() if name != "sgd"])


def trained(optimizer, reference):
    """Our weights and the reference's, after five steps on the same gradients."""
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Linear(5, 40)).to(memory_format=torch.channels_last)
    theirs = copy.deepcopy(ours).to(memory_format=torch.contiguous_format)
    mine = Optimized(list(ours.parameters()), recipe(optimizer=optimizer, weight_decay=DECAY))
    others = reference(*([w for w in theirs.parameters() if (w.ndim > 1) == m] for m in (1, 0)))
    for _ in range(5):
        for weight in theirs.parameters():
            weight.grad = torch.randn_like(weight)
        with torch.no_grad():
            mine([weight.grad.clone() for weight in theirs.parameters()], torch.tensor(RATE))
            for other in others:
                other.step()
    return ours.state_dict(), theirs.state_dict()


def test_adamw_is_torchs():
    def reference(matrices, vectors):
        groups = [{"params": matrices}, {"params": vectors, "weight_decay": 0}]
        return [torch.optim.AdamW(groups, RATE, weight_decay=DECAY)]

    torch.testing.assert_close(*trained(AdamW(), reference))


def test_lars_is_lightlys():
    from lightly.utils.lars import LARS as Theirs

    def reference(matrices, vectors):
        groups = [{"params": matrices}, {"params": vectors, "weight_decay": 0}]
        return [Theirs(groups, RATE, 0.9, weight_decay=DECAY, trust_coefficient=0.02)]

    torch.testing.assert_close(*trained(LARS(), reference))


def by_singular_values(matrix, iterations):
    """Newton-Schulz applies one polynomial to each singular value."""
    left, values, right = np.linalg.svd(matrix.double().numpy(), full_matrices=False)
    values /= np.linalg.norm(values, 8)
    for _ in range(iterations):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return torch.from_numpy(left * values @ right).float()


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 5), st.integers(-12, 12))
def test_orthogonalising_acts_on_the_singular_values_at_any_scale(rows, columns, iterations, power):
    matrix = torch.randn(rows, columns, generator=torch.Generator().manual_seed(rows))
    matrices = [matrix, matrix.T[: columns // 2 + 1]]
    expected = [by_singular_values(one, iterations) for one in matrices]
    for together in (False, True):
        given = [matrices[0] * 10.0**power, matrices[1], 0 * matrix]
        *found, zero = orthogonalise(given, iterations, together)
        torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)
        assert not zero.any()


def test_muon_is_torchs_with_the_singular_value_form_of_its_iteration(monkeypatch):
    """torch's own iteration runs in bf16 and from another norm, so only it is swapped."""
    monkeypatch.setattr(
        "torch.optim._muon._zeropower_via_newtonschulz", lambda g, *_: by_singular_values(g, 3)
    )

    class Flattened:
        def __init__(self, weights):
            self.pairs = [(weight, nn.Parameter(weight.data.flatten(1))) for weight in weights]
            self.muon = torch.optim.Muon([flat for _, flat in self.pairs], RATE, DECAY, 0.9)

        def step(self):
            for weight, flat in self.pairs:
                flat.grad = weight.grad.flatten(1)
            self.muon.step()

    def reference(matrices, vectors):
        return Flattened(matrices), torch.optim.AdamW(
            vectors, RATE / 2, (0.9, 0.99), weight_decay=0
        )

    torch.testing.assert_close(*trained(Muon(vector_rate=0.5), reference), atol=1e-4, rtol=0)


@every_optimizer
@pytest.mark.slow
def test_it_compiles_whole_and_once(name):
    settings = recipe(optimizer=optimizers()[name]())
    eager, compiled = (TrainStep(small_method("simclr", head="none"), settings, CPU) for _ in "ab")
    compiled.set_compiled(True, counter := CompileCounterWithBackend("aot_eager"))
    for number in range(3):
        eager(*step_inputs(2, number)), compiled(*step_inputs(2, number))
    assert counter.frame_count == 2
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), atol=2e-4, rtol=2e-3)


@every_optimizer
def test_it_resumes_bit_for_bit(name):
    settings, kept = recipe(optimizer=optimizers()[name]()), KeptCheckpoints()
    whole, resumed = (small_trainer(small_method("simsiam"), settings, 6) for _ in range(2))
    whole.run(small_feed(), checkpoints=kept, checkpoint_seconds=0)
    resumed.run(small_feed(), checkpoints=KeptCheckpoints(kept.saved[1]))
    torch.testing.assert_close(resumed.state.state_dict(), whole.state.state_dict(), atol=0, rtol=0)
