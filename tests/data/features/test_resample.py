import numpy as np
import pytest
import torch

from gesturezoo.data.features.resample import Resample, resample


def test_interpolation_matches_numpy():
    sequences = [torch.randn(n, 2, dtype=torch.float64) for n in (1, 2, 7, 30, 1)]
    for sequence, found in zip(sequences, resample(sequences, 7), strict=True):
        at = np.linspace(0, len(sequence) - 1, 7)
        expected = [np.interp(at, np.arange(len(sequence)), channel) for channel in sequence.T]
        np.testing.assert_allclose(found.T, expected, atol=1e-12)


@pytest.mark.parametrize(("frames", "channels", "size"), [(91, 60, 600), (40, 2, 80), (30, 700, 1400), (1, 5, 5)])
def test_size_follows_the_channels_and_the_median_length(frames, channels, size):
    sequences = [torch.randn(n, channels, dtype=torch.float64) for n in (1, frames, frames, frames, 500)]
    features = Resample(size=600)
    assert features.transform(features.fit(sequences), sequences).shape == (5, size)


def test_values_are_standardised():
    sequences = list(5 + 3 * torch.randn(50, 10, 2, dtype=torch.float64))
    features = Resample(size=600)
    x = features.transform(features.fit(sequences), sequences)
    torch.testing.assert_close(x.std(0, correction=0), torch.ones(20))
