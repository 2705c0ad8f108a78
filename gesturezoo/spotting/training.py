"""From marked recordings to a scorer, and from a scorer to a person's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor
from torch.nn.functional import one_hot

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.data.recordings import Recordings
from gesturezoo.errors import DataError
from gesturezoo.inference.base import State
from gesturezoo.runs.isolation import isolated
from gesturezoo.spotting import proposal
from gesturezoo.spotting.annotated import AnnotatedRecording, spliced
from gesturezoo.spotting.grid import CandidateGrid
from gesturezoo.spotting.pool import SegmentPool
from gesturezoo.spotting.scorer import NOTHING, Scorer
from gesturezoo.spotting.settings import SpotterSettings
from gesturezoo.validation import names
from gesturezoo.validation.names import Name

RAMP = (
    0.3,
    0.75,
)  # the overlaps with an event between which the proposal network's target rises from nothing to its label
BATCH, BATCHES = 128, 8  # segments in a step, and steps whose segments are described at once
STEPS_AN_EVENT, FEWEST_STEPS = 6, 1 / 4  # the latter as a share of spotter.steps
DECAY = 0.05
EXAMPLES_AN_EVENT, NOTHINGS_AN_EXAMPLE = 4, 2
PERSONAL_RATE, PERSONAL_SEGMENTS = 1 / 4, 1 / 5  # as shares of those of training
CPU = torch.device("cpu")
STREAM = "scout"  # hashed into the seed of the proposal network, so another word would change every fit


@dataclass(frozen=True)
class ScorerTraining:
    settings: SpotterSettings
    grid: CandidateGrid
    channels: tuple[str, ...] | None
    seed: int

    def scorer(self, classifier: Classifier, recordings: Sequence[AnnotatedRecording]) -> Scorer:
        settings, rng = self.settings, np.random.default_rng(self.seed)
        recordings = spliced(recordings, self.grid.room, rng)
        labels = [label for one in recordings for *_, label in one.events]
        classes = names.distinct(labels, "label")
        steps = int(np.clip(STEPS_AN_EVENT * len(labels), FEWEST_STEPS * settings.steps, settings.steps))
        pool = SegmentPool.of(recordings, self.grid, classes, rng)
        with isolated(self.seed, STREAM, CPU):
            state = proposal.begin([one.frames for one in recordings], self.grid, len(classes), settings.width)
            state = self._descend(state, pool, steps, settings.learning_rate, mining=True)
        X, y, sources = self._examples(recordings, pool, state, settings.segments, rng)
        if NOTHING not in y:
            raise DataError("the recordings are all gestures; add some in which people do other things")
        subjects, sessions = np.array([(one.subject, one.session) for one in sources]).T
        named = self.channels and Recordings(X, np.array(y), subjects, sessions, np.arange(len(X)), self.channels)
        fitted = clone(classifier).set_params(layout="channels_last")
        fitted.fit(named or X, y, subjects, sessions, rate=self.grid.rate)
        return Scorer(self.grid, classes, state, fitted, settings.gate, settings.proposal_weight)

    def personalized(self, scorer: Scorer, recordings: Sequence[AnnotatedRecording], subject: Name) -> Scorer:
        """The proposal network learns only from recordings that show every class, since it would unlearn the others."""
        settings, rng = self.settings, np.random.default_rng(self.seed)
        recordings = spliced(recordings, self.grid.room, rng)
        pool = SegmentPool.of(recordings, self.grid, scorer.classes, rng)
        X, y, sources = self._examples(
            recordings, pool, scorer.proposer, int(PERSONAL_SEGMENTS * settings.segments), rng
        )
        scorer = replace(
            scorer, classifier=scorer.classifier.personalize(X, y, subject, [one.session for one in sources])
        )
        if len({*y, NOTHING}) <= len(scorer.classes):
            return scorer
        steps, rate = settings.personal_steps, PERSONAL_RATE * settings.learning_rate
        with isolated(self.seed, STREAM, CPU):
            return replace(scorer, proposer=self._descend(scorer.proposer, pool, steps, rate, mining=False))

    @torch.enable_grad()
    def _descend(self, state: State, pool: SegmentPool, steps: int, rate: float, mining: bool) -> State:
        """With `mining`, the second half of the steps dwells on the background that the first half still mistakes."""
        weights = {name: x.float().requires_grad_() for name, x in state.items() if name.startswith(("weight", "bias"))}
        sums, outputs = proposal.running_sums(state, pool.frames), len(state[f"bias/{proposal.LAYERS - 1}"])
        share = ((pool.overlap - RAMP[0]) / (RAMP[1] - RAMP[0])).clamp(0, 1).float()
        targets = one_hot(pool.label, outputs) * share[:, None]
        targets[:, -1] = 1 - share
        chances = _even(pool.near) + _even(~pool.near)
        optimizer = torch.optim.AdamW(weights.values(), weight_decay=DECAY, fused=True)
        rounds = -(-steps // BATCHES)
        for turn in range(rounds):
            if mining and turn == rounds // 2:
                now = state | {name: x.detach().double() for name, x in weights.items()}
                chances += _mistaken(pool, now, sums, ~pool.near & (share == 0)) / 4
            optimizer.param_groups[0]["lr"] = rate * min(10 * (turn + 1) / rounds, 1, (1 - turn / rounds) / 0.9)
            rows = torch.multinomial(chances, BATCH * BATCHES, replacement=True)
            varied = self._varied(state, sums, pool.starts[rows], pool.stops[rows])
            for x, target in zip(varied.split(BATCH), targets[rows].split(BATCH), strict=True):
                (-(target * proposal.network(weights, x, self.settings.dropout)).sum(1).mean()).backward()
                optimizer.step()
                optimizer.zero_grad()
        return state | {name: x.detach().double() for name, x in weights.items()}

    def _varied(self, state: State, sums: Tensor, starts: Tensor, stops: Tensor) -> Tensor:
        """The proposal network's features of these segments, each made at another pace and size."""
        waves = torch.pi * torch.tensor([[1.0], [2.0]]).double()
        bends = (self.settings.warp * torch.randn(len(starts), 2).double()).clamp(-0.45, 0.45)  # time never turns back
        within = state["within"] + bends @ ((waves * state["within"]).sin() / waves)
        level, speed = proposal.bin_means(sums, proposal.edges(state, starts, stops, within)).float().chunk(2, 2)
        gain = (self.settings.gain * (torch.randn_like(level[:, :1, :1]) + 0.7 * torch.randn_like(level[:, :1]))).exp()
        level = level.mean(1, keepdim=True).lerp(level, gain)
        return proposal.describe(state, torch.cat([level, speed * gain], 2), stops - starts)

    def _examples(
        self,
        recordings: Sequence[AnnotatedRecording],
        pool: SegmentPool,
        state: State,
        most: int,
        rng: np.random.Generator,
    ) -> tuple[list[np.ndarray], list[str], list[AnnotatedRecording]]:
        """Segments, their labels and their recordings. Those of nothing are mostly hard negatives."""
        by_label: dict[str, list[tuple[AnnotatedRecording, int, int]]] = {}
        for one in recordings:
            for start, stop, label in one.events:
                by_label.setdefault(str(names.key(label)), []).append((one, start, stop))
        X, y, sources = [], [], []
        each = max(most // (1 + NOTHINGS_AN_EXAMPLE) // max(len(by_label), 1), 1)
        for label, events in by_label.items():
            for index in np.resize(rng.permutation(len(events)), min(EXAMPLES_AN_EVENT * len(events), each)):
                one, start, stop = events[index]
                early, late = np.round(self.settings.jitter * (stop - start) * rng.uniform(-1, 1, 2)).astype(int)
                X.append(self.grid.segment(one.frames, start + early, max(stop + late, start + early + 1)))
                y.append(label)
                sources.append(one)
        sums, missing, far = (
            proposal.running_sums(state, pool.frames),
            pool.overlap < self.settings.miss,
            pool.overlap == 0,
        )
        chances = _even(missing) + _mistaken(pool, state, sums, missing & ~far) + _mistaken(pool, state, sums, far)
        seconds = sum(len(one.frames) for one in recordings) / self.grid.rate
        count = min(max(NOTHINGS_AN_EXAMPLE * len(X), min(int(seconds / 2), most - len(X))), int(missing.sum()))
        for row in rng.choice(len(chances), count, replace=False, p=(chances / chances.sum()).numpy()) if count else ():
            start, stop = round(float(pool.starts[row])), round(float(pool.stops[row]))
            X.append(self.grid.segment(pool.frames.numpy(), start, max(stop, start + 1)))
            sources.append(recordings[int(pool.recording[row])])
        return X, y + [NOTHING] * count, sources


def _even(chosen: Tensor) -> Tensor:
    return chosen.double() / chosen.sum().clamp(min=1)


def _mistaken(pool: SegmentPool, state: State, sums: Tensor, chosen: Tensor) -> Tensor:
    """A distribution over the `chosen` segments, in proportion to the probability that each is a gesture."""
    chances = torch.zeros(len(chosen), dtype=torch.float64)
    if chosen.any():
        chances[chosen] = pool.likeness(state, sums, chosen) + 1e-9
    return chances / chances.sum().clamp(min=1e-9)
