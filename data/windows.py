"""Cutting continuous recordings into windows."""

from collections.abc import Sequence

import numpy as np

from gesturezoo.data.errors import DataError
from gesturezoo.data.limits import check_size
from gesturezoo.data.recordings import Recordings


def cut(recordings: Recordings, window: int, stride: int, frame_labels: Sequence[np.ndarray] | None) -> Recordings:
    """Take `window` frames every `stride`. A window has a label if all its frames have that label.

    Where windows lie never depends on the labels, so labelling more frames changes no identifier.
    """
    lengths = np.array([len(x) for x in recordings.sequences])
    if window > lengths.max():
        raise DataError(f"data.window={window} is longer than the longest recording, of {lengths.max()} frames")
    stride = min(stride, lengths.max())
    counts = np.maximum((lengths - window) // stride + 1, 0)
    size = int(counts.sum()) * window * len(recordings.channels) * 8
    check_size(f"data.window={window} with data.stride={stride}", size, "makes")
    parents = np.repeat(np.arange(len(recordings)), counts)
    starts = np.concatenate([np.arange(count) * stride for count in counts])

    labels, mixed = recordings.labels[parents], 0
    if frame_labels is not None:
        parts = []
        for marks, count in zip(frame_labels, counts, strict=True):
            runs = np.cumsum(np.append(False, marks[1:] != marks[:-1]))
            first = np.arange(count) * stride
            pure = runs[first] == runs[first + window - 1]
            parts.append(np.where(pure, marks[first], ""))
            mixed += int((~pure).sum())
        labels = np.concatenate(parts)

    short = counts == 0
    rest = (lengths - (counts - 1) * stride - window)[~short].sum()
    notes = [f"cut {(~short).sum()} recordings into windows of {window} frames, one every {stride}"]
    notes += [f"dropped {rest} frames after the last whole windows"] if rest else []
    notes += [f"dropped {short.sum()} recordings shorter than a window"] if short.any() else []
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
