import torch

from gesturezoo.data.features.rocket import KERNELS, Rocket, proportions, quantized, standardise


def test_proportions_match_a_plain_convolution():
    sequences = list(torch.randn(6, 40, 4, dtype=torch.float64))
    state = Rocket(size=840, frames=200).fit(sequences)
    x = quantized(standardise(state, sequences)).permute(2, 0, 1).double()
    expected = []
    for index, thresholds in enumerate(state["thresholds"].split(state["counts"].tolist())):
        dilation = int(state["dilations"][index])
        weights = (state["channels"][index][:, :, None] * KERNELS[:, None]).double()
        for first, padding in ((index % 2, "same"), (1 - index % 2, "valid")):
            response = torch.nn.functional.conv1d(x, weights[first::2], dilation=dilation, padding=padding)
            expected += [(response > row[first::2, None]).float().mean(-1) for row in thresholds]
    assert state["dilations"].tolist() == [1, 2, 3, 4]
    torch.testing.assert_close(proportions(state, sequences), torch.cat(expected, 1))


def test_frequencies_are_told_apart_at_any_phase():
    def waves(frequency):
        phase = 6.28 * torch.rand(20, 1, 1, dtype=torch.float64)
        return list(torch.sin(frequency * torch.arange(100)[:, None] + phase) + 0.2 * torch.randn(20, 100, 1))

    features, train = Rocket(size=2520, frames=200), waves(0.3) + waves(0.4)
    state = features.fit(train)
    x = features.transform(state, train)
    nearest = torch.cdist(features.transform(state, waves(0.3) + waves(0.4)), x.view(2, 20, -1).mean(1)).argmin(1)
    assert x.shape == (40, 2520)
    assert 0.9 < x.std(0).median() < 1.1
    assert nearest.tolist() == [0] * 20 + [1] * 20
