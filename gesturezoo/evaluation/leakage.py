"""What in the recordings would flatter a score: subjects made of copies, and channels that tell the time."""

import numpy as np
import pandas as pd
from scipy import stats

from gesturezoo.data.recordings import Recordings, listed, without_copied_subjects

_MIN_CORRELATION = 0.7  # at which the order explains half of a channel's variance within classes
_MAX_P_VALUE = 1e-4  # low, since there may be hundreds of channels


def drifting_channels(recordings: Recordings) -> list[str]:
    """The channels whose level follows the order of recording, in the sessions of at least half of the sequences.

    The measure is the partial correlation of a sequence's mean with its rank, given its class. So a level for each
    class is no drift, even if the classes were recorded one after another.
    """
    means = np.array([x.mean(0, dtype=np.float64) for x in recordings.sequences])
    table = pd.DataFrame(np.column_stack([stats.rankdata(recordings.order), means]))
    residuals = table - table.groupby([recordings.subjects, recordings.sessions, recordings.labels]).transform("mean")
    drifting = np.zeros(len(recordings.channels))
    for _, session in residuals.groupby([recordings.subjects, recordings.sessions]):
        freedom = len(session) - len(set(recordings.labels[session.index])) - 1
        if freedom > 0:
            rank, levels = session[0].to_numpy(), session.to_numpy()[:, 1:]
            norms = np.linalg.norm(rank) * np.linalg.norm(levels, axis=0)
            correlation = np.abs(rank @ levels) / np.maximum(norms, np.finfo(float).tiny)
            p_value = stats.beta.sf(correlation**2, 0.5, freedom / 2)
            drifting += len(session) * ((correlation >= _MIN_CORRELATION) & (p_value <= _MAX_P_VALUE))
    return [name for name, count in zip(recordings.channels, drifting, strict=True) if 2 * count >= len(recordings)]


def copied_subjects_caution(recordings: Recordings) -> list[str]:
    """A sentence on whom `without_copied_subjects` leaves out, if anyone."""
    if copied := sorted(set(recordings.subjects) - set(without_copied_subjects(recordings).subjects)):
        return [f"The scores leave out {listed(copied)}, whose recordings are all exact copies of others'."]
    return []


def cautions(recordings: Recordings) -> list[str]:
    """A sentence on copied subjects and one on drifting channels, where there are any."""
    found = copied_subjects_caution(recordings)
    if drifting := drifting_channels(without_copied_subjects(recordings)):
        found.append(
            f"The level of {listed(drifting)} gives away the order of recording. If the classes were recorded one "
            "after another, the model can tell them apart by that alone, and the scores flatter it. Compare a run "
            "with data.ignore for such channels, or record the classes in a shuffled order."
        )
    return found
