"""An ensemble: the equal mixture of fits from different starts (Lakshminarayanan, Pritzel and Blundell 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from gesturezoo.inference.base import Posterior, State, Support, Who, nest
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.run import Run
from gesturezoo.inference.svi.posterior import Variational
from gesturezoo.inference.terms import ClassTerms
from gesturezoo.models.batch import Examples, Inputs, Ragged
from gesturezoo.models.chain import Weights


@dataclass(frozen=True)
class Ensemble(Posterior):
    """Each member is one chain of the draws. Members of point estimates disagree, so together they are uncertain."""

    members: tuple[Variational, ...]

    def __post_init__(self) -> None:
        for name in ("adapts", "has_sessions", "generative"):
            object.__setattr__(self, name, getattr(self.members[0], name))

    @property
    def chains(self) -> int:
        return len(self.members)

    @property
    def program(self) -> Program:
        return self.members[0].program

    def runs(self, x: Inputs, who: Who) -> Iterator[Run]:
        return chain.from_iterable(member.runs(x, who) for member in self.members)

    def predict(self, x: Inputs, who: Who) -> Tensor:
        if self.generative:
            return self.class_terms(x, who).posterior_predictive()
        return torch.cat([member.predict(x, who) for member in self.members])

    def class_terms(self, x: Inputs, who: Who) -> ClassTerms:
        return ClassTerms.joined([member.class_terms(x, who) for member in self.members])

    def hidden_chain(self, x: Inputs) -> tuple[Ragged, Weights]:
        return self.members[0].hidden_chain(x)

    def personalize(self, given: Support, who: Who) -> "Ensemble":
        return Ensemble(tuple(member.personalize(given, who) for member in self.members))

    def forget(self, subject: int) -> "Ensemble":
        return Ensemble(tuple(member.forget(subject) for member in self.members))

    def draws(self, n: int) -> State:
        each = [member.draws(n) for member in self.members]
        return {name: torch.cat([draws[name] for draws in each]) for name in each[0]}

    def values(self, draws: State, chain: int, draw: int) -> State:
        return self.members[chain].values(draws, chain, draw)

    def log_weights(self, examples: Examples, n: int) -> Tensor | None:
        """Each draw's are under its own member."""
        each = [member.log_weights(examples, n // self.chains) for member in self.members]
        found = [weights for weights in each if weights is not None]
        return torch.cat(found) if found else None

    def state(self) -> State:
        each = (nest(f"chain/{index}", member.state()) for index, member in enumerate(self.members))
        return {name: tensor for state in each for name, tensor in state.items()}

    def diagnostics(self) -> State:
        """Subjects' figures are means over the members. A trace that ended early is filled up with NaN."""
        each, found = [member.diagnostics() for member in self.members], {}
        for name in each[0]:
            rows = torch.nn.utils.rnn.pad_sequence([own[name] for own in each], True, torch.nan)
            found[name] = rows.mean(0) if name.startswith("subject/") else rows
        return found

    def metrics(self) -> dict[str, float]:
        each = [member.metrics() for member in self.members]
        return each[0] | {"converged": min(own["converged"] for own in each)}
