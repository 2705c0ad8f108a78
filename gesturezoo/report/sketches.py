"""Small plots of single recordings, drawn as lines in the page itself, since a page may hold hundreds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gesturezoo.data.recordings import Recordings
from gesturezoo.report.page import Section, Sketch, write_page

LANES = 9  # channels in a sketch
POINTS = 300  # in a line
CANDIDATES = 200  # among which a typical recording is sought


def named(recordings: Recordings, row: int) -> str:
    """What a person needs to find a recording again."""
    frames, rate, start = len(recordings.sequences[row]), recordings.rate, recordings.windows[row, 1]
    length = f"{frames / rate:.3g} s" + f" from {start / rate:.1f} s" * bool(start) if rate else f"{frames} frames"
    session = f", session {recordings.sessions[row]}" * bool(recordings.sessions[row])
    file = f"{recordings.files[row]}, " * bool(recordings.files[row])
    return f"{file}sequence {recordings.names[row]}\nsubject {recordings.subjects[row]}{session}, {length}"


def sketches(recordings: Recordings, rows: Sequence[int], titles: Sequence[str]) -> list[Sketch]:
    """Recordings to be compared: a lane for each of the channels that vary most, on one scale in all of them."""
    frames = np.concatenate([recordings.sequences[row] for row in rows], dtype=np.float64)
    shown = np.sort(np.argsort(-frames.std(0), kind="stable")[:LANES])
    low, high = frames[:, shown].min(0), frames[:, shown].max(0)
    some = f", {len(shown)} of {frames.shape[1]} channels" * (len(shown) < frames.shape[1])
    drawn = []
    for row, title in zip(rows, titles, strict=True):
        heights = (recordings.sequences[row][:, shown] - (low + high) / 2) / np.where(high > low, high - low, 1)
        lanes = [(recordings.channels[channel], _line(x)) for channel, x in zip(shown, heights.T, strict=True)]
        drawn.append(Sketch(title, named(recordings, row) + some, lanes))
    return drawn


def _line(heights: np.ndarray) -> str:
    """SVG points in a box of 1000 × 100. A long recording keeps the extremes of each stretch, and so a brief tap."""
    if len(heights) > POINTS:
        starts = np.linspace(0, len(heights), POINTS // 2, endpoint=False).astype(int)
        heights = np.c_[np.minimum.reduceat(heights, starts), np.maximum.reduceat(heights, starts)].ravel()
    heights = np.resize(heights, max(len(heights), 2))
    places = np.linspace(0, 1000, len(heights))
    return " ".join(f"{x:.0f},{50 - 96 * y:.0f}" for x, y in zip(places, heights, strict=True))


def typical(recordings: Recordings, rows: np.ndarray) -> int:
    """Of these rows, the one nearest to their median in each channel's quantiles and downsampled shape."""
    rows = rows[:: -(-len(rows) // CANDIDATES)]
    described = []
    for x in (recordings.sequences[row] for row in rows):
        outline = x[np.linspace(0, len(x) - 1, 8).astype(int)]
        described.append(np.r_[np.quantile(x, np.linspace(0.05, 0.95, 8), axis=0), outline])
    values = np.array(described, dtype=np.float64)
    distances = np.abs(values - np.median(values, axis=0)).mean(1)
    usual = distances.mean(0)
    return int(rows[(distances / np.where(usual > 0, usual, 1)).sum(1).argmin()])


def write_suggestions(path: Path, chosen: Recordings, classes: Sequence[str]) -> None:
    """Write the page of task=suggest, in the sheet's order. It omits the model's guess, so as to sway nobody."""
    lead = "Type one of these for each recording into the column label of suggestions.csv, and pass that as labels=."
    sections = [Section("Labels", lead, text="\n".join(classes))]
    for subject in dict.fromkeys(chosen.subjects):
        rows = np.flatnonzero(chosen.subjects == subject).tolist()
        gallery = sketches(chosen, rows, [f"Row {row + 2}: {chosen.ids()[row]}" for row in rows])
        lead = "The most useful first. A channel has the same scale in every plot."
        sections.append(Section(f"Subject {subject}", lead, galleries=[gallery]))
    write_page(path, "Recordings to label", sections)
