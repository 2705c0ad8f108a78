"""Training a scorer: first the proposal network, then the classifier on events and on that network's hard negatives."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor
from torch.nn.functional import one_hot

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.data.recordings import Recordings
from gesturezoo.errors import DataError
from gesturezoo.inference.adam import Adam
from gesturezoo.inference.base import State
from gesturezoo.inference.calibration.stacking import Stacking
from gesturezoo.runs.isolation import isolated
from gesturezoo.spotting import proposal
from gesturezoo.spotting.annotated import AnnotatedRecording, spliced
from gesturezoo.spotting.grid import CandidateGrid, SpotterSettings
from gesturezoo.spotting.scorer import NOTHING, Scorer, undoing
from gesturezoo.spotting.segments import SegmentPool, uniform
from gesturezoo.validation import names
from gesturezoo.validation.names import Name

SOFT_IOU = (0.3, 0.75)  # between which a segment's target rises from nothing to its event's label, so scores peak
BATCH, BATCHES = 128, 8  # segments in a step, and steps whose segments are described at once
STEPS_AN_EVENT, FEWEST_STEPS = 6, 1 / 4  # few events overfit sooner; the latter is a share of spotter.steps
FEWEST_SEGMENTS, FEWEST_FOLD_STEPS = 1500, 300  # below which a fold's training is not shortened
WARMUP, WEIGHT_DECAY = 0.1, 0.05  # AdamW's rate rises over this share of the steps, and then falls linearly
MINED = 1 / 4  # the weight of hard negatives, beside 1 each for the segments near events and anywhere
MOST_WARP = 0.45  # of each of two sine waves; below a half, time never turns back
CHANNEL_GAIN = 0.7  # how much each channel's size varies on its own, as a share of spotter.gain
EXAMPLES_AN_EVENT, NOTHINGS_AN_EXAMPLE = 4, 2  # for the classifier; nothing is the more varied class
SECONDS_A_NOTHING = 2  # or this often, so that long idle recordings count even where events are few
PERSONAL_RATE, PERSONAL_SEGMENTS = 1 / 4, 1 / 5  # as shares of those of training, so that one person only fine-tunes
STREAM = "scout"  # hashed into the seed of the proposal network, so another word would change every fit
# Nothing is a class here, which no few templates stand for, and a segment's label comes from the marked events.
SEGMENTS = {f"calibration__{key}": 0 for key in ("templates", "lone_class_offset", "outlier_power", "label_noise")}
CPU = torch.device("cpu")


@dataclass(frozen=True)
class ScorerTraining:
    settings: SpotterSettings
    grid: CandidateGrid
    channels: tuple[str, ...] | None
    seed: int
    begin: Callable[[str], None] = lambda stage: None  # is told of each stage

    def for_folds(self) -> "ScorerTraining":
        """A shorter one, for scorers that only choose the threshold."""
        settings = self.settings
        segments = max(round(settings.fold_share * settings.segments), min(settings.segments, FEWEST_SEGMENTS))
        steps = max(round(settings.fold_share * settings.steps), min(settings.steps, FEWEST_FOLD_STEPS))
        return replace(self, settings=replace(settings, segments=segments, steps=steps))

    def scorer(self, classifier: Classifier, recordings: list[AnnotatedRecording]) -> Scorer:
        settings, rng = self.settings, np.random.default_rng(self.seed)
        labels = [label for one in recordings for *_, label in one.events]
        classes = names.distinct(labels, "label")
        steps = int(np.clip(STEPS_AN_EVENT * len(labels), FEWEST_STEPS * settings.steps, settings.steps))
        self.begin("proposal network")
        recordings = spliced(recordings, self.grid.room, rng)
        with isolated(self.seed, STREAM, CPU):
            state = proposal.begin([one.frames for one in recordings], self.grid, len(classes), settings.width)
            pool = SegmentPool(recordings, self.grid, classes, state, rng)
            state = self._train(state, pool, steps, settings.learning_rate, mining=True)
        self.begin("classifier")
        X, y, sources = self._examples(pool, state, settings.segments, rng)
        if NOTHING not in y:
            raise DataError("the recordings are all gestures; add some in which people do other things")
        subjects, sessions = np.array([(one.subject, one.session) for one in sources]).T
        named = self.channels and Recordings(X, np.array(y), subjects, sessions, np.arange(len(X)), self.channels)
        order = None if classifier.classes is None else [*names.keys(list(classifier.classes), "class"), NOTHING]
        fitted = clone(classifier).set_params(layout="channels_last", classes=order)
        if isinstance(fitted.assemble().parts["calibration"], Stacking):
            fitted.set_params(**SEGMENTS)
        fitted.fit(named or X, y, subjects, sessions, rate=self.grid.rate)
        return Scorer(self.grid, classes, state, fitted, settings.gate, settings.proposal_weight)

    def personalized(self, scorer: Scorer, recordings: list[AnnotatedRecording], subject: Name) -> Scorer:
        """The proposal network learns only from recordings that show every class, since it would unlearn the others."""
        settings, rng, state = self.settings, np.random.default_rng(self.seed), scorer.proposer
        matrices = self._placements(scorer.classifier, recordings, subject)
        if matrices:
            recordings = [replace(one, frames=one.frames @ matrices[one.session].T) for one in recordings]
        pool = SegmentPool(spliced(recordings, self.grid.room, rng), self.grid, scorer.classes, state, rng)
        X, y, sources = self._examples(pool, state, int(PERSONAL_SEGMENTS * settings.segments), rng)
        if matrices:  # the classifier takes segments as they were recorded
            X = [x @ matrices[one.session] for x, one in zip(X, sources, strict=True)]
        classifier = scorer.classifier.personalize(X, y, subject, [one.session for one in sources])
        if len({*y} - {NOTHING}) == len(scorer.classes):
            with isolated(self.seed, STREAM, CPU):
                state = self._train(state, pool, settings.personal_steps, PERSONAL_RATE * settings.learning_rate)
        return replace(scorer, classifier=classifier, proposer=state)

    def _placements(
        self, classifier: Classifier, recordings: list[AnnotatedRecording], subject: Name
    ) -> dict[str, np.ndarray]:
        """For each session, the matrix that undoes the placement that its events show. Empty if none is inferred."""
        if undoing(classifier, subject, "") is None:
            return {}
        marked = [(one, *event) for one in recordings for event in one.events]
        X = [self.grid.segment(one.frames, start, stop) for one, start, stop, _ in marked]
        y, sessions = [str(names.key(label)) for *_, label in marked], [one.session for one, *_ in marked]
        mine = classifier.personalize(X, y, subject, sessions)
        return {one.session: mine.placement(subject, one.session).matrix for one in recordings}

    @torch.enable_grad()
    def _train(self, state: State, pool: SegmentPool, steps: int, rate: float, mining: bool = False) -> State:
        """With `mining`, the second half of the steps dwells on the hard negatives of the first half."""
        weights = {name: x.float() for name, x in state.items() if name.startswith(("weight", "bias"))}

        def trained() -> State:
            return state | {name: x.detach().double() for name, x in weights.items()}

        share = ((pool.iou - SOFT_IOU[0]) / (SOFT_IOU[1] - SOFT_IOU[0])).clamp(0, 1).float()
        targets = one_hot(pool.label, len(state[f"bias/{proposal.LAYERS - 1}"])) * share[:, None]
        targets[:, -1] = 1 - share
        chances = uniform(pool.near) + uniform(~pool.near)
        optimizer = Adam(weights)
        rounds = math.ceil(steps / BATCHES)
        for turn in range(rounds):
            if mining and turn == rounds // 2:
                chances += MINED * pool.hard_negatives(trained(), ~pool.near & (share == 0))
            rising, falling = (turn + 1) / rounds / WARMUP, (1 - turn / rounds) / (1 - WARMUP)
            rows = torch.multinomial(chances, BATCH * BATCHES, replacement=True)
            features = self._augmented(state, pool.sums, pool.starts[rows], pool.stops[rows])
            for x, target in zip(features.split(BATCH), targets[rows].split(BATCH), strict=True):
                log_probs = proposal.network(weights, x, self.settings.dropout)
                (-(target * log_probs).sum(1).mean()).backward()
                optimizer.step(rate * min(rising, 1, falling), weight_decay=WEIGHT_DECAY)
        return trained()

    def _augmented(self, state: State, sums: Tensor, starts: Tensor, stops: Tensor) -> Tensor:
        """The proposal network's features of these segments, after time warping and random scaling."""
        waves = torch.pi * torch.tensor([[1.0], [2.0]]).double()
        bends = (self.settings.warp * torch.randn(len(starts), 2).double()).clamp(-MOST_WARP, MOST_WARP)
        within = state["within"] + bends @ ((waves * state["within"]).sin() / waves)
        level, speed = proposal.bin_means(sums, proposal.edges(state, starts, stops, within)).float().chunk(2, 2)
        noise = torch.randn_like(level[:, :1, :1]) + CHANNEL_GAIN * torch.randn_like(level[:, :1])
        gain = (self.settings.gain * noise).exp()
        level = level.mean(1, keepdim=True).lerp(level, gain)
        return proposal.describe(state, torch.cat([level, speed * gain], 2), stops - starts)

    def _examples(
        self, pool: SegmentPool, state: State, most: int, rng: np.random.Generator
    ) -> tuple[list[np.ndarray], list[str], list[AnnotatedRecording]]:
        """The classifier's segments, labels and their recordings: jittered events, then mostly hard negatives."""
        by_label: dict[str, list[tuple[AnnotatedRecording, int, int]]] = {}
        for one in pool.recordings:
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
        missing, far = pool.iou < self.settings.miss, pool.iou == 0
        chances = uniform(missing) + pool.hard_negatives(state, missing & ~far) + pool.hard_negatives(state, far)
        seconds = sum(len(one.frames) for one in pool.recordings) / self.grid.rate
        by_time = min(int(seconds / SECONDS_A_NOTHING), most - len(X))
        count = min(max(NOTHINGS_AN_EXAMPLE * len(X), by_time), int(missing.sum()))
        for row in rng.choice(len(chances), count, replace=False, p=(chances / chances.sum()).numpy()) if count else ():
            start, stop = round(float(pool.starts[row])), round(float(pool.stops[row]))
            X.append(self.grid.segment(pool.frames.numpy(), start, max(stop, start + 1)))
            sources.append(pool.recordings[int(pool.recording[row])])
        return X, y + [NOTHING] * count, sources
