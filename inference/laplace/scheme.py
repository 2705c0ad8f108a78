"""`inference=laplace`. SVI's optimizer finds the mode, so it converges and resumes as SVI does."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from gesturezoo.data.settings import Count, Whole
from gesturezoo.guides.base import Block
from gesturezoo.inference.base import State
from gesturezoo.inference.laplace import curvature
from gesturezoo.inference.laplace.mode import SEED, ModeFinder
from gesturezoo.inference.runtime.hierarchy import Path
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.svi.elbo import ELBO
from gesturezoo.inference.svi.posterior import Variational
from gesturezoo.inference.svi.schedule import Schedule
from gesturezoo.inference.svi.scheme import SVI
from gesturezoo.inference.svi.trainer import Trainer


@dataclass(frozen=True)
class Laplace(SVI):
    dense: Whole
    probes: Count

    def start(self, program: Program, guide: Any, sessions: Sequence[Path] = ()) -> Variational:
        return LaplacePosterior(**vars(super().start(program, ModeFinder(), sessions)))

    def train(self, elbo: ELBO, schedule: Schedule, *driving: Any) -> State:
        """A short search with the scales held shows the curvature, which the real one needs for its Occam factor."""
        Trainer(elbo, self, Schedule(math.ceil(schedule.epochs / 2)), hold_late=True).run()
        for block, precision, _ in self._curvatures(elbo):
            block.set_eigenvalues(precision)
        history = super().train(elbo, schedule, *driving)
        for block, _, covariance in self._curvatures(elbo):
            block.tensors |= covariance
        # Every personalization starts from the same random stream, but two people's draws must be independent.
        whose = zlib.crc32(repr((elbo.groups[0].path, history["kl"].tolist())).encode())
        for path in elbo.sizes.keys() - elbo.frozen:
            elbo.blocks[path].tensors[SEED] += whose
        return history

    def _curvatures(self, elbo: ELBO) -> Iterator[curvature.Curvature]:
        if curvature.is_small(elbo, self.dense):
            return curvature.full(elbo, self.weight(elbo.program))
        return curvature.diagonal(elbo, self.weight(elbo.program), self.probes)


@dataclass(frozen=True)
class LaplacePosterior(Variational):
    def blocks(self, lineage: Sequence[Any], index: int) -> list[Block]:
        outer, blocks = torch.zeros(0, device=self.program.blank.mask.device), []
        for part in lineage:
            step, log_q = part.draw(index, outer)
            blocks.append(part.moved(step, log_q))
            outer = torch.cat([outer, step])
        return super().blocks(blocks, index)

    def traces(self) -> State:
        """The search's objective is no bound."""
        log_likelihood = self.history["log_likelihood"]
        return {"log_joint": log_likelihood - self.history["kl"], "log_likelihood": log_likelihood}
