"""Cutting continuous recordings into windows."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gesturezoo.data.errors import DataError, check_size
from gesturezoo.data.recordings import Recordings


def cut(
    recordings: Recordings,
    window: int,
    stride: int,
    frame_labels: Sequence[np.ndarray] | None,
    pauses: Sequence[np.ndarray] | None = None,
) -> Recordings:
    """Take `window` frames every `stride`, starting afresh at the frames in `pauses`.

    A window has a label if all its frames have that label. Where windows lie never depends on the labels, so labelling
    more frames changes no identifier.
    """
    spans = []
    for row, x in enumerate(recordings.sequences):
        spans += [(row, *span) for span in pairwise([0, *(pauses[row] if pauses else ()), len(x)])]
    owners, firsts, lasts = np.array(spans).T
    lengths, paused = lasts - firsts, len(spans) - len(recordings)
    if window > lengths.max():
        longest = "stretch between pauses" if paused else "recording"
        raise DataError(f"data.window={window} is longer than the longest {longest}, of {lengths.max()} frames")
    stride = min(stride, lengths.max())
    counts = np.maximum((lengths - window) // stride + 1, 0)
    size = int(counts.sum()) * window * len(recordings.channels) * 8
    check_size(f"data.window={window} with data.stride={stride}", size, "makes")
    parents = np.repeat(owners, counts)
    starts = np.concatenate([first + np.arange(count) * stride for first, count in zip(firsts, counts, strict=True)])

    labels, mixed = recordings.labels[parents], 0
    if frame_labels is not None:
        marks = np.concatenate(frame_labels)
        runs = np.cumsum(np.append(False, marks[1:] != marks[:-1]))
        first = np.cumsum([0, *map(len, frame_labels)])[parents] + starts
        pure = runs[first] == runs[first + window - 1]
        labels, mixed = np.where(pure, marks[first], ""), int((~pure).sum())

    used = np.isin(owners, parents)
    rest = (lengths - np.where(counts, (counts - 1) * stride + window, 0))[used].sum()
    short = len(recordings) - len(set(parents))
    notes = [f"cut {len(recordings) - short} recordings into windows of {window} frames, one every {stride}"]
    notes += [f"started the windows afresh after {paused} pauses"] if paused else []
    notes += [f"dropped {rest} frames after the last whole windows"] if rest else []
    notes += [f"dropped {short} recordings shorter than a window"] if short else []
    notes += [f"left {mixed} windows unlabelled, since the label changes within them"] if mixed else []
    sources, offsets = recordings.windows[parents].T  # windows of windows keep their place in the first recording
    sources = np.where(sources < 0, parents + recordings.windows[:, 0].max() + 1, sources)
    places = list(zip(parents, starts, strict=True))
    return Recordings(
        [recordings.sequences[parent][start : start + window] for parent, start in places],
        labels=labels,
        subjects=recordings.subjects[parents],
        sessions=recordings.sessions[parents],
        names=np.array([f"{recordings.names[parent]}@{start}" for parent, start in places], dtype=object),
        channels=recordings.channels,
        notes=(*recordings.notes, *notes),
        order=np.argsort(np.lexsort((starts, parents, recordings.order[parents]))),
        windows=np.stack([sources, offsets + starts], axis=1),
        rate=recordings.rate,
        files=recordings.files[parents],
    )
