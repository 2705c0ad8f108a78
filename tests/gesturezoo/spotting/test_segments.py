"""From annotated recordings to candidates and their features."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from gesturezoo import Spotter
from gesturezoo.spotting import proposal
from gesturezoo.spotting.annotated import AnnotatedRecording, spliced
from gesturezoo.spotting.grid import CandidateGrid
from gesturezoo.spotting.segments import overlaps
from tests.streams import RATE, person, quick, scored


def test_bins_are_the_means_of_their_frames():
    frames = torch.randn(40, 2).double()
    state = {"centre": torch.zeros(2), "axes": torch.eye(2).double(), "gain": torch.ones(4)}
    means = proposal.bin_means(proposal.running_sums(state, frames), torch.tensor([[3, 7, 9.5, 40]]).double())[0]
    halves = torch.cat([frames, frames.diff(dim=0, prepend=frames[:1]).abs()], 1).repeat_interleave(2, 0)
    torch.testing.assert_close(means, torch.stack([halves[a:b].mean(0) for a, b in pairwise([6, 14, 19, 80])]))


def test_many_channels_are_reduced_to_components_that_keep_their_distances():
    grid = CandidateGrid.of([person("bo")], RATE, Spotter().assemble()[1])
    frames = torch.randn(200, 5).double() @ torch.randn(5, 70).double() * torch.logspace(-3, 3, 70) + 100
    frames[:, 7] = 3
    state = proposal.begin([frames.numpy()], grid, 2, 8)
    levels = proposal.running_sums(state, frames).diff(dim=0)[:, : proposal.FEWEST_COMPONENTS]
    standard = ((frames - frames.mean(0)) / frames.std(0)).nan_to_num()
    torch.testing.assert_close(torch.pdist(levels), torch.pdist(standard) * (proposal.FEWEST_COMPONENTS / 69) ** 0.5)


@pytest.mark.parametrize("copies, channels_read", [(1, 63), (2, 33)])
def test_three_moving_channels_are_kept_among_sixty_that_only_jitter(copies, channels_read):
    one = person("bo")
    frames = np.c_[one.frames, np.tile(0.01 * torch.randn(len(one.frames), 60 // copies), copies)]
    state = proposal.begin([frames], CandidateGrid.of([one], RATE, Spotter().assemble()[1]), 2, 8)
    read = (frames - frames.mean(0)) @ state["axes"].numpy()
    moving = one.frames - one.frames.mean(0)
    np.testing.assert_allclose(read @ np.linalg.lstsq(read, moving, rcond=None)[0], moving, atol=1e-8)
    assert read.shape[1] == channels_read


@pytest.mark.slow
def test_gestures_are_found_in_many_noisy_channels():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(3, 48))
    *others, ann = (
        replace(one, frames=one.frames @ mixing + 0.05 * rng.normal(size=(len(one.frames), 48)))
        for one in map(person, ("bo", "cy", "di", "ann"))
    )
    columns = zip(*((one.frames, one.events, one.subject) for one in others), strict=True)
    spotter = quick().fit(*map(list, columns), rate=RATE)
    assert scored(spotter.spot(ann.frames), ann)["f1"] > 0.85


def test_overlaps_count_frames():
    events, spans = [(5, 15, "a"), (12, 30, "a")], np.array([(0, 5), (4, 14), (10, 40)])
    shares = [
        [len({*range(a, b)} & {*range(c, d)}) / len({*range(a, b), *range(c, d)}) for c, d, _ in events]
        for a, b in spans
    ]
    np.testing.assert_allclose(overlaps(spans, events), [np.max(shares, 1), np.argmax(shares, 1)])


def test_a_cut_gesture_is_set_among_idle_frames_without_a_jump():
    idle = AnnotatedRecording(np.sin(np.arange(300) / 9)[:, None], [], [], "s")
    gesture = AnnotatedRecording(np.linspace(5, 6, 12)[:, None], [(0, 12, "up")], [], "s")
    same, stream = spliced([idle, gesture], 50, np.random.default_rng(0))
    assert same is idle and stream.events == [(50, 62, "up")] and (stream.frames[50:62] == gesture.frames).all()
    assert np.abs(np.diff(stream.frames[:, 0])).max() < 0.3 and np.abs(stream.frames[[0, -1]]).max() <= 1


def test_the_grid_suits_brief_events_and_rare_classes():
    events = [(start, start + 5, "tap") for start in range(0, 2000, 20)] + [(2100, 2150, "wave")]
    grid = CandidateGrid.of([AnnotatedRecording(np.zeros((2200, 1)), events, [], "s")], RATE, Spotter().assemble()[1])
    assert (grid.lengths[0], grid.lengths[-1], grid.step) == (5, 50, 1)
