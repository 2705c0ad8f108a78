"""Whether a fit has converged, judged by the trace of its objective."""

from torch import Tensor

TOLERANCE = 0.01  # nats for each observed label or feature: a change of 1% in its probability
LEAST_TOLERANCE = 1.0  # nats in all, by which no two fits can be told apart
STANDARD_ERRORS = 2.0  # within which a rise is the noise of the trace


def has_plateaued(trace: Tensor, n_examples: int) -> bool:
    """Whether the second half of a trace of log densities lies no higher than the first, beyond tolerance or noise."""
    if (half := len(trace) // 2) < 2:
        return False
    before, after = trace[-2 * half : -half].double(), trace[-half:].double()
    noise = trace.double().diff().abs().median()  # about a deviation, which neither a trend nor an outlier inflates
    tolerance = max(TOLERANCE * n_examples, LEAST_TOLERANCE)
    return bool(after.mean() - before.mean() <= tolerance + STANDARD_ERRORS * noise * (2 / half) ** 0.5)
