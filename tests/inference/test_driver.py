"""A sampler that is stopped, and goes on from its checkpointer, ends as one that was left alone."""

from dataclasses import dataclass, replace
from pathlib import Path

import pyro.distributions as dist
import pytest
import torch

from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer
from gesturezoo.models.batch import Ragged
from gesturezoo.models.constants import held_out
from tests import toys
from tests.toys import further

BEAM = toys.part("inference", "beam", initial_states=6, chains=2, warmup=3, samples=3, progress=False)
# The mass matrix adapts from the 4th transition to the 17th, and the step size to the 19th.
NUTS = toys.part("inference", "nuts", chains=2, warmup=20, samples=4, max_depth=2, progress=False)


class Stopped(Exception):
    pass


@dataclass
class Stopping(Checkpointer):
    """Keeps every state, and raises once a name has been offered so many, as counted over all runs."""

    folder: Path
    stops: tuple[int, ...]

    def offers(self, name="*"):
        return len(list(self.folder.glob(f"{name}.*")))

    def last(self, name):
        return torch.load(self.folder / f"{name}.{self.offers(name)}") if self.offers(name) else None

    def offer(self, name, state, final=False):
        torch.save(state(), self.folder / f"{name}.{self.offers(name) + 1}")
        if self.offers(name) in self.stops:
            raise Stopped


def fitted(inference, model, examples, checkpointer):
    """The posterior's state, and how many runs it took."""
    for runs in range(1, 50):
        torch.manual_seed(3)
        try:
            return inference.fit(model, None, examples, checkpointer).state(), runs
        except Stopped:
            pass


def check(inference, model, examples, checkpointer, chains):
    expected, _ = fitted(
        replace(inference, jobs=1) if hasattr(inference, "jobs") else inference, model, examples, NO_CHECKPOINTS
    )
    resumed, runs = fitted(inference, model, examples, checkpointer)
    assert runs > len(checkpointer.stops)
    torch.testing.assert_close(resumed, expected, rtol=0, atol=0)
    torch.testing.assert_close(fitted(inference, model, examples, checkpointer), (expected, 1), rtol=0, atol=0)
    return checkpointer.offers() / chains


def sequences():
    x = Ragged.of(torch.randn(24, 6, 2).cumsum(1).unbind())
    return replace(toys.examples((12, 12), classes=2), x=x)


@pytest.mark.slow
@pytest.mark.parametrize(("jobs", "stops"), [(1, (1, 3, 4, 6)), further(2, (4,))])
def test_beam_goes_on_from_any_sweep(jobs, stops, tmp_path):
    model, checkpointer = toys.part("model", "ihcrf", max_states=12), Stopping(tmp_path, stops)
    assert check(replace(BEAM, jobs=jobs), model, sequences(), checkpointer, chains=2) == 6  # no sweep was taken twice


@pytest.mark.slow
def test_nuts_goes_on_from_any_stage_of_adaptation(tmp_path):
    checkpointer = Stopping(tmp_path, (1, 9, 17, 18, 20, 22, 24))
    assert check(NUTS, toys.HBMR, toys.examples(), checkpointer, chains=2) == 24


@pytest.mark.slow
def test_nuts_keeps_the_trial_fit_apart_from_the_final_one(tmp_path):
    def sharpened(batch):
        toys.HBMR(replace(batch, x=held_out("sharpness", dist.LogNormal(0.0, 1.0)) * batch.x))

    inference = replace(NUTS, chains=1, warmup=3)
    assert check(inference, sharpened, toys.examples((9, 9)), Stopping(tmp_path, (5,)), chains=2) == 7
