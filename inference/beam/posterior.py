"""The beam sampler's draws, which have differing numbers of states, and each subject's counts in them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from gesturezoo.data.seeding import numpy_generator
from gesturezoo.inference.base import Posterior, State, Support, Unsupported, Who, nest
from gesturezoo.inference.beam import subjects
from gesturezoo.inference.beam.form import KAPPAS, NAMES, OWN, WEIGHTS, own_values
from gesturezoo.inference.beam.kernel import resized
from gesturezoo.inference.beam.paths import Counts, Data
from gesturezoo.inference.beam.personal import SparseCounts, personal_counts
from gesturezoo.inference.driver import stacked
from gesturezoo.inference.runtime.hierarchy import Path, packed, without
from gesturezoo.inference.runtime.run import Run, chain_of, validated_once
from gesturezoo.models.batch import Batch, Examples, Inputs, Model, Ragged
from gesturezoo.models.chain import Weights
from gesturezoo.models.sticks import TINY

MOST_VALUES = 2**27  # in the draws of the subjects' transitions: half a gigabyte


@dataclass(frozen=True)
class BeamPosterior(Posterior):
    """Of a pooled model. A draw's index counts chain after chain."""

    model: Model
    samples: State  # [chain, draw, ...]; β and π are float32 logarithms, padded to the largest K
    statistics: State
    traces: State  # [chain, iteration]
    health: State
    cap: int

    has_sessions = False

    @property
    def chains(self) -> int:
        return len(self.samples["states"])

    def runs(self, x: Inputs, who: Who) -> Iterator[Run]:
        """One for each draw: states permute, so weights cannot be averaged."""
        batch, n = self._batch(x), self.samples["states"].numel()
        return validated_once(lambda index: Run(self.model, batch, self._values(index, who)), n)

    @torch.no_grad()
    def predict(self, x: Inputs, who: Who) -> Tensor:
        return torch.stack([run.probs() for run in self.runs(x, who)])

    def hidden_chain(self, x: Inputs) -> tuple[Ragged, Weights]:
        """In the draw with the highest likelihood."""
        return chain_of(self.model, self._batch(x), self._values(int(self.samples["log_likelihood"].argmax()), Who()))

    def draws(self, n: int) -> State:
        draws = {name: value[:, self._kept(n)] for name, value in self.samples.items() if name != "log_likelihood"}
        return draws | {name: draws[name].exp() for name in WEIGHTS}

    def values(self, draws: State, chain: int, draw: int) -> State:
        values = resized(values := super().values(draws, chain, draw), int(values["states"]))
        return self.statistics | values | {name: values[name].double().clamp(min=TINY) for name in WEIGHTS}

    def diagnostics(self) -> State:
        return dict(self.traces)

    def metrics(self) -> dict[str, float]:
        states = self.samples["states"]
        figures = {"states": states.double().mean(), "cap_reached": states.max() >= self.cap} | self.health
        return {name: float(value) for name, value in figures.items()}

    def state(self) -> State:
        groups = nest("samples", self.samples) | nest("statistics", self.statistics) | nest("traces", self.traces)
        return groups | nest("health", self.health) | {"cap": torch.tensor(self.cap)}

    def _kept(self, n: int) -> Tensor:
        """At most `n` of a chain's draws, evenly spaced back from its last."""
        total = self.samples["states"].shape[1]
        return torch.linspace(total - 1, 0, min(n, total)).round().long().flip(0)

    def _batch(self, x: Inputs) -> Batch:
        return Batch.of_one(x, None, self.samples["pi_y"].shape[2])

    def _shared(self, index: int, states: int = 0) -> State:
        """Over the draw's own states, or `states` if that is more. The rows that leave a further one are β."""
        values = {name: value.flatten(0, 1)[index] for name, value in self.samples.items()}
        values = resized(values, own := int(values["states"]))
        values = resized(values | {name: values[name].double().exp() for name in WEIGHTS}, max(own, states))
        values["pi_e"][:, own + 1 :] = values["beta_e"]
        return self.statistics | values | {name: values[name].clamp(min=TINY) for name in WEIGHTS}

    def _values(self, index: int, who: Who) -> State:
        return self._shared(index)


@dataclass(frozen=True)
class SubjectsPosterior(BeamPosterior):
    """A subject's rows are their conditional means, given a draw and the subject's counts in it.

    Draws of the rows would add the noise of Poisson counts, which frames do not have.
    """

    means: Tensor  # of the features
    count: int  # of subjects, trained or personalized
    trained: dict[Path, SparseCounts]
    given: dict[Path, SparseCounts]  # since training, and perhaps in states beyond the draw's

    adapts = True

    def personalize(self, given: Support, who: Who) -> "SubjectsPosterior":
        assert who.subject is not None
        others = {path: counts for path, counts in self.given.items() if path != (who.subject,)}
        new = replace(self, count=max(self.count, who.subject + 1), given=others)
        if not len(given.y):
            return new
        batch, rng = self._batch(given.x), numpy_generator()
        examples = Examples(given.x, given.y, torch.zeros_like(given.y), 1, batch.n_classes)
        data, first = Data.of(self.hidden_chain(given.x)[0], examples), replace(batch, x=batch.x[:, :1].compact())

        def weights(index: int, counts: Counts) -> Weights:
            return chain_of(self.model, replace(first, mask=first.mask[:, :1]), self._given(index, counts))[1].at(0, 0)

        indices = range(self.samples["states"].numel())
        each = [personal_counts(rng, data, new._counts(i, who), partial(weights, i)) for i in indices]
        return replace(new, given=others | {(who.subject,): SparseCounts.of(each)})

    def forget(self, subject: int) -> "SubjectsPosterior":
        if self.count == 1:
            raise Unsupported("cannot forget its only subject: delete the model instead")
        trained, given = without(self.trained, subject), without(self.given, subject)
        return replace(self, count=self.count - 1, trained=trained, given=given)

    def draws(self, n: int) -> State:
        """Subjects' own states follow the draw's. `states` does not count them."""
        states = max(self.samples["pi_y"].shape[-1] - 1, 0, *(counts.x.shape[-1] for counts in self.given.values()))
        each = self.chains * self.count * self.samples["pi_y"].shape[2] * (states + 1) ** 2
        n = max(1, min(n, MOST_VALUES // each))
        indices = torch.arange(self.samples["states"].numel()).view(self.chains, -1)[:, self._kept(n)]

        def own(index: int, subject: int) -> State:
            values = resized(self._values(index, Who(subject)), states)
            return {name: values[name][0, 0].float() for name in OWN}

        found = stacked([stacked([own(i, g) for g in range(self.count)]) for i in indices.flatten().tolist()])
        return resized(super().draws(n), states) | {name: x.unflatten(0, indices.shape) for name, x in found.items()}

    def values(self, draws: State, chain: int, draw: int) -> State:
        """Padded as the draws are, to hold everyone's states."""
        values = {name: value[chain, draw] for name, value in draws.items()}
        return self.statistics | values | {name: values[name].double().clamp(min=TINY) for name in WEIGHTS + OWN}

    def diagnostics(self) -> State:
        """The traces, and each subject's mean number of states that nobody else has."""
        shared, own = self.samples["states"].flatten(), torch.zeros(self.count)
        for (subject,), counts in self.given.items():
            beyond = torch.arange(counts.x.shape[-1]) >= shared[:, None]
            own[subject] = (beyond & (counts.x[:, -1] > 0)).sum(1).float().mean()
        return super().diagnostics() | ({"subject/own_states": own} if self.given else {})

    def state(self) -> State:
        state = super().state() | {"means": self.means, "subjects": torch.tensor(self.count)}
        for kind, counts in (("trained", self.trained), ("given", self.given)):
            state |= packed(kind, {path: own._asdict() for path, own in counts.items()})
        return state

    def _counts(self, index: int, who: Who) -> Counts:
        """All of a subject's in one draw. A fresh one has none."""
        features, classes = (self.samples[name].shape[2] for name in ("pi_x", "pi_y"))
        nothing = Counts(np.zeros((features, 0)), np.zeros((classes, 0)), np.zeros((classes, 1, 0)))
        own = [counts[who[:1]].at(index, classes) for counts in (self.trained, self.given) if who[:1] in counts]  # type: ignore[index]
        return reduce(Counts.plus, own, nothing.grown(int(self.samples["states"].flatten()[index])))

    def _given(self, index: int, counts: Counts) -> State:
        values = self._shared(index, counts.x.shape[1])
        pi, kappa = [values[f"pi_{name}"].numpy() for name in NAMES], [float(values[name]) for name in KAPPAS]
        unknown = int(values["states"]) + 1  # nobody else has left these states, so their rows are only as sure as α
        pi[2] = np.concatenate(
            [pi[2][:, :unknown], pi[2][:, unknown:] * min(1, float(values["alpha_e"]) / kappa[2])], 1
        )
        return values | own_values(subjects.expected(Counts(*(n[None] for n in counts)), pi, kappa, self.means.numpy()))

    def _values(self, index: int, who: Who) -> State:
        return self._given(index, self._counts(index, who))
