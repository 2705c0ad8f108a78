"""The forward algorithm on packed sequences: log Z for the search, which needs no gradient and few digits.

All sequences advance together in float32, longest first, so a step is one matrix product and one pass over its result.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from gesturezoo.inference.beam.paths import Data
from gesturezoo.models.chain import Weights, as_array, log_partition, potentials
from gesturezoo.models.compiled import compiled

# How far below the best a score may lie. Two moves and a frame at their floors still multiply to a normal float32.
MOVE_FLOOR, FRAME_FLOOR = -20.0, -45.0


class PackedSequences(NamedTuple):
    data: Data
    f: ndarray  # [frames, features] float32: every sequence's first frame, then every second frame, and so on
    widths: ndarray  # [time + 1] how many sequences last that long
    rank: ndarray  # [sequences] each one's place, by length

    @classmethod
    def of(cls, data: Data) -> "PackedSequences":
        order = np.argsort(-data.lengths, kind="stable")
        widths = len(order) - np.bincount(data.lengths, minlength=1).cumsum()
        time = np.arange(len(widths)).repeat(widths)
        place = np.arange(len(time)) - (widths.cumsum() - widths)[time]
        frames = (data.lengths.cumsum() - data.lengths)[order[place]] + time
        return cls(data, data.f.astype(np.float32)[frames], widths, order.argsort())

    def log_z(self, weights: Weights) -> ndarray:
        """`[sequences, classes]`, less a constant for each sequence."""
        moves = as_array(weights.moves())
        if np.ptp(moves, axis=(1, 2)).max() > -MOVE_FLOOR:
            return log_partition(self.data.ragged(), weights).numpy()
        edges, tops = potentials(moves, (1, 2))
        emit = as_array(weights.x).T.astype(np.float32) @ self.f.T
        emit -= emit.max(0)
        np.exp(np.maximum(emit, FRAME_FLOOR, out=emit), out=emit)
        return _log_sums(emit, edges.astype(np.float32), self.widths).T[self.rank] + np.outer(self.data.lengths, tops)


@compiled
def _log_sums(emit: ndarray, moves: ndarray, widths: ndarray) -> ndarray:
    """`[classes, sequences]`. A last row of ones makes each product also sum the message, which rescales the next."""
    states, most = len(emit), widths[0]
    log_z = np.zeros((len(moves), most))
    entering = np.ones((states + 1, states), np.float32)
    messages, products = np.empty(states * most, np.float32), np.empty((states + 1) * most, np.float32)
    for y in range(len(moves)):
        entering[:states] = moves[y, 1:].T
        reached = products.reshape(states + 1, most)
        for k in range(states):
            reached[k] = moves[y, 0, k]
        factor, total, start = np.ones(most, np.float32), np.ones(most), 0
        for width in widths[:-1]:
            message = messages[: states * width].reshape(states, width)
            for k in range(states):
                into, ahead, frame = message[k], reached[k], emit[k, start:]
                for n in range(width):
                    into[n] = ahead[n] * factor[n] * frame[n]
            reached = products[: (states + 1) * width].reshape(states + 1, width)
            np.dot(entering, message, reached)
            for n in range(width):
                factor[n] = np.float32(1) / reached[states, n]
                total[n] *= reached[states, n]
            for n in range(width):
                if not 1e-200 < total[n] < 1e200:
                    log_z[y, n] += np.log(total[n])
                    total[n] = 1.0
            start += width
        log_z[y] += np.log(total)
    return log_z
