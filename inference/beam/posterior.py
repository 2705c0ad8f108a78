"""The infinite HCRF's posterior: draws with differing numbers of states."""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from gesturezoo.inference.base import Posterior, State, Who, nest, part
from gesturezoo.inference.beam.form import WEIGHTS
from gesturezoo.inference.beam.kernel import resize
from gesturezoo.inference.runtime.run import Run, chain_of
from gesturezoo.models.batch import Batch, Inputs, Model, Ragged
from gesturezoo.models.chain import Weights
from gesturezoo.models.sticks import TINY


@dataclass(frozen=True)
class BeamPosterior(Posterior):
    model: Model
    samples: State  # [chain, draw, ...]; β and π are float32 logarithms, padded to the largest K
    statistics: State
    traces: State  # [chain, iteration]
    cap: int

    @property
    def chains(self) -> int:
        return len(self.samples["states"])

    @torch.no_grad()
    def predict(self, x: Inputs, who: Who) -> Tensor:
        """One set of probabilities for each draw: states permute, so weights cannot be averaged."""
        batch = self._batch(x)
        draws = product(*map(range, self.samples["states"].shape))
        return torch.stack([Run(self.model, batch, self._values(*draw)).probs() for draw in draws])

    def hidden_chain(self, x: Inputs) -> tuple[Ragged, Weights]:
        """In the draw with the highest likelihood."""
        fit = self.samples["log_likelihood"]
        return chain_of(self.model, self._batch(x), self._values(*divmod(int(fit.argmax()), fit.shape[1])))

    def draws(self, n: int) -> dict[str, Tensor]:
        total = self.samples["states"].shape[1]
        kept = torch.linspace(total - 1, 0, min(n, total)).round().long().flip(0)
        draws = {name: value[:, kept] for name, value in self.samples.items() if name != "log_likelihood"}
        return draws | {name: draws[name].exp() for name in WEIGHTS}

    def diagnostics(self) -> dict[str, Tensor]:
        return dict(self.traces)

    def metrics(self) -> dict[str, float]:
        states = self.samples["states"]
        return {"states": float(states.double().mean()), "cap_reached": float(states.max() >= self.cap)}

    def state(self) -> State:
        groups = nest("samples", self.samples) | nest("statistics", self.statistics) | nest("traces", self.traces)
        return groups | {"cap": torch.tensor(self.cap)}

    @classmethod
    def of_state(cls, model: Model, state: State) -> "BeamPosterior":
        return cls(model, part(state, "samples"), part(state, "statistics"), part(state, "traces"), int(state["cap"]))

    def _batch(self, x: Inputs) -> Batch:
        return Batch.of_one(x, None, self.samples["pi_y"].shape[2])

    def _values(self, chain: int, draw: int) -> State:
        values = {name: value[chain, draw] for name, value in self.samples.items()}
        for name in WEIGHTS:
            values[name] = resize(name, values[name], int(values["states"])).double().exp().clamp(min=TINY)
        return self.statistics | values
