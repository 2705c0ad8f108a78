"""Scoring a stream's candidates: the proposal network picks one a step, and the classifier gives a second opinion.

The joint probabilities are the normalised geometric mean of the two, a product of experts. A score is the log odds of
the likeliest gesture, rounded to a multiple of GRAIN.

A float32 classifier's last digits depend on what else is in its batch. So a score that lies within TIE_MARGIN of
rounding the other way, or of having another label, is worked out again alone. It is then the same in every batch.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.inference.base import State
from gesturezoo.spotting import proposal
from gesturezoo.spotting.grid import CandidateGrid
from gesturezoo.spotting.rule import Candidate
from gesturezoo.validation import names
from gesturezoo.validation.names import NEW_PERSON, Name

NOTHING = "(nothing)"  # the classifier's label for a segment that is no gesture
GRAIN, TIE_MARGIN = 1 / 8, 1e-3
LEAST = 1e-12  # probability that either opinion is taken to give
WILDEST = 1e6  # spreads from a channel's mean, to which a glitch is clipped so that nothing overflows
BLOCK = 2048  # steps that are scored at once


def undoing(classifier: Classifier, subject: Name, session: str) -> np.ndarray | None:
    """The matrix that undoes a session's placement for the proposal network, which reads frames as recorded."""
    sensing = classifier.fitted_.sensing
    return classifier.placement(subject, session).matrix if sensing.models and not sensing.normalises else None


@dataclass(frozen=True)
class Scorer:
    grid: CandidateGrid
    classes: list[Name]
    proposer: State
    classifier: Classifier  # of segments; its labels are the classes as text, and NOTHING
    gate: float
    weight: float  # of the proposal network
    subject: Name = NEW_PERSON
    session: str = ""
    fall: float = 0.05  # in the proposal network's log odds from one step to the next, which marks a peak as past

    @cached_property
    def columns(self) -> list[int]:
        """The classifier's column for each class, and then for nothing."""
        known = self.classifier.classes_.tolist()
        return [known.index(label) for label in (*names.keys(self.classes, "label"), NOTHING)]

    @cached_property
    def _unchecked(self) -> Classifier:
        return self.classifier.without_input_checks()

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        centre, axes, gain = (self.proposer[name].numpy() for name in ("centre", "axes", "gain"))
        gain = np.linalg.norm(axes * gain[: axes.shape[1]], axis=1)
        reach = WILDEST / np.where(gain > 0, gain, 1)
        return centre - reach, centre + reach

    @cached_property
    def _undoing(self) -> Tensor | None:
        matrix = undoing(self.classifier, self.subject, self.session)
        return None if matrix is None else torch.from_numpy(matrix.T)

    @cached_property
    def _knows_placement(self) -> bool:
        """Whether the proposal network reads the frames in the usual placement."""
        if self._undoing is None:
            return not self.classifier.expects_.has_points
        return self.classifier.placement(self.subject, self.session).inferred

    def propose(self, frames: Tensor, stops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each stop, the length with the likeliest gesture, its log probabilities, and whether it passes.

        The stops are a step apart. One passes if it reaches `gate`, and its odds have not fallen since the last step.
        """
        frames = frames if self._undoing is None else frames @ self._undoing
        ends, lengths = torch.cat([stops[:1] - self.grid.step, stops]).double(), torch.tensor(self.grid.lengths)
        sums, starts = proposal.running_sums(self.proposer, frames), (ends[:, None] - lengths).flatten()
        found = proposal.scores(self.proposer, sums, starts, ends.repeat_interleave(len(lengths)))
        best = found[:, :-1].amax(1).view(len(ends), -1).argmax(1)
        found = found.index_select(0, best + len(lengths) * torch.arange(len(ends)))
        odds = found[:, :-1].amax(1) - found[:, -1]
        passes = (found[1:, -1].exp() <= 1 - self.gate) & (odds[1:] > odds[:-1] - self.fall)
        return lengths.index_select(0, best[1:]), found[1:], passes

    def odds(self, proposed: Tensor, probs: Tensor) -> Tensor:
        """The log odds `[segments, classes]`, from the proposals' log probabilities and the classifier's `probs`."""
        second = probs[:, self.columns].clamp(min=LEAST)
        first = proposed.exp()
        if not self._knows_placement:  # the network may then take one gesture for another, and says only that it is one
            first = torch.cat([(1 - first[:, -1:]).expand(-1, len(self.classes)), first[:, -1:]], 1)
        joint = first.clamp(min=LEAST) ** self.weight * second ** (1 - self.weight)
        return (joint / (joint @ (1 - torch.eye(len(self.columns), dtype=torch.float64)))).log()[:, :-1]

    def _odds(self, segments: list[np.ndarray], proposed: np.ndarray) -> np.ndarray:
        probs = self._unchecked.predict_proba(segments, self.subject, self.session)
        return self.odds(torch.from_numpy(proposed), torch.from_numpy(probs)).numpy()

    def candidates(self, frames: np.ndarray, stops: np.ndarray, first: int, floor: float) -> list[Candidate]:
        """Those that end at `stops` and score `floor` or more. `frames` begin at the stream's frame `first`."""
        frames = frames.clip(*self._bounds)
        with torch.inference_mode():
            lengths, proposed, passes = map(Tensor.numpy, self.propose(*map(torch.from_numpy, (frames, stops - first))))
        rows = np.flatnonzero(passes & (stops > 0))
        if not len(rows):
            return []
        starts, stops, proposed = (stops - lengths)[rows].tolist(), stops[rows].tolist(), proposed[rows]
        segments = [self.grid.segment(frames, a - first, b - first) for a, b in zip(starts, stops, strict=True)]
        odds = self._odds(segments, proposed)
        best = odds.max(1)
        near_rounding = np.abs(best % GRAIN - GRAIN / 2) < TIE_MARGIN
        close = near_rounding | ((odds > best[:, None] - 2 * TIE_MARGIN).sum(1) > 1)
        for row in np.flatnonzero(close & (best > floor - GRAIN)) if len(rows) > 1 else ():
            odds[row] = self._odds([segments[row]], proposed[[row]])[0]
        found = zip(starts, stops, odds.argmax(1), (np.round(odds.max(1) / GRAIN) * GRAIN).tolist(), strict=True)
        return [
            Candidate(max(start, 0), stop, self.classes[label], score, stop + self.grid.after)
            for start, stop, label, score in found
            if score >= floor
        ]


class StreamScorer:
    """Gives a scorer the steps of one unbroken stream, of which it keeps only the grid's `history`."""

    def __init__(self, scorer: Scorer, floor: float) -> None:
        self.scorer, self.floor, self.seen = scorer, floor, 0
        self.recent: np.ndarray | None = None

    def push(self, frames: np.ndarray) -> list[Candidate]:
        grid, found = self.scorer.grid, []
        for start in range(0, len(frames), BLOCK * grid.step):
            block = frames[start : start + BLOCK * grid.step]
            earlier = block[:1].repeat(grid.history, 0) if self.recent is None else self.recent
            both = np.concatenate([earlier, block], dtype=np.float64)
            steps = np.arange(self.seen // grid.step + 1, (self.seen + len(block)) // grid.step + 1) * grid.step
            if len(steps):
                found += self.scorer.candidates(both, steps - grid.after, self.seen - grid.history, self.floor)
            self.recent, self.seen = both[-grid.history :].copy(), self.seen + len(block)
        return found

    def finish(self, frames: np.ndarray) -> list[Candidate]:
        """Push the last frames, and hold the very last until every candidate that ends by then has been scored."""
        last = frames[-1:] if len(frames) or self.recent is None else self.recent[-1:]
        return self.push(np.concatenate([frames, last.repeat(self.scorer.grid.after, 0)]))
