"""What must hold on a GPU, with a simulated one."""

import pytest
import torch

from gesturezoo.data.seeding import seeded
from gesturezoo.models.batch import Ragged


def test_a_gpus_generator_is_seeded_and_put_back(monkeypatch):
    gpu = torch.Generator().manual_seed(5)
    monkeypatch.setattr(torch.cuda, "default_generators", (None, gpu))
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda index: torch.cuda.default_generators[index].get_state())
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, index: gpu.set_state(state))

    def draws(seed):
        with seeded(seed, torch.device("cuda:1")):
            return torch.rand(1, generator=gpu), torch.rand(1)

    before = gpu.get_state(), torch.get_rng_state()
    assert draws(0) == draws(0) and draws(None) == draws(None)
    assert all(a != b for a, b in zip(draws(0), draws(1), strict=True))
    assert torch.equal(gpu.get_state(), before[0]) and torch.equal(torch.get_rng_state(), before[1])


@pytest.mark.slow
def test_sequences_keep_their_indices_on_their_device():
    ragged = Ragged.of([torch.zeros(3, 2, device="meta"), torch.zeros(1, 2, device="meta")])
    assert ragged.starts.device.type == ragged.lengths.device.type == "meta"
