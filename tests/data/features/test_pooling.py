import pytest
import torch
from torch.nn.functional import conv1d

from gesturezoo.data.features import rocket
from gesturezoo.data.features.pooling import Pooling


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("sequences", [1, 3, 32])
def test_the_features_are_those_of_a_plain_convolution(sequences, together):
    signals = list(torch.randn(2, 3, 40, sequences, dtype=torch.float64))
    kernels, means, extremes = [rocket.fit_kernels(x, size) for x, size in zip(signals, (672, 84), strict=True)], [], []
    for x, own in zip(signals, kernels, strict=True):
        for index, thresholds in enumerate(own["thresholds"].split(own["counts"].tolist())):
            weights = own["channels"][index][:, :, None] * rocket.KERNELS[:, None]
            for first, padding in ((index % 2, "same"), (1 - index % 2, "valid")):
                x_whole, dilation = rocket.quantized(x).permute(2, 0, 1), int(own["dilations"][index])
                response = conv1d(x_whole.double(), weights[first::2].double(), dilation=dilation, padding=padding)
                for turn, row in enumerate(thresholds):
                    excess = (response - row[first::2, None]).relu()
                    means.append((excess if turn % 2 else rocket.STEPS * excess.sign()).mean(2))
                extremes += [response.amax(2), response.amin(2)]
    peaks = torch.randperm(42 * len(extremes))[:100]
    found = Pooling.of(kernels, peaks, 40, together)(signals)
    torch.testing.assert_close(found[:, :-100], torch.cat(means, 1).float())
    assert found[:, -100:].equal(torch.cat(extremes, 1)[:, peaks].float())
