import numpy as np
import pytest
import torch

from gesturezoo.data.features import pairs, raw, shapelets
from gesturezoo.data.features.views import Views
from gesturezoo.data.settings import UsageError


@pytest.mark.parametrize("count", [5, 32])
def test_a_feature_is_the_least_distance_over_all_places(count):
    x = torch.randn(8, 20, count, dtype=torch.float64)
    state = shapelets.fit(x, 128)
    values = np.vstack([np.zeros(count), x.flatten(0, 1).numpy()])
    expected = [
        np.linalg.norm(values[index] - shapelet[:, None, None] / shapelets.STEPS, axis=0).min(0)
        for index, group in zip(state["index"].numpy(), state["shapelets"].numpy(), strict=True)
        for shapelet in group
    ]
    found = shapelets.least_distances(state, x).square()
    np.testing.assert_allclose(found.T, expected, atol=0.07)


@pytest.mark.parametrize("count", [2, 40])
def test_no_shapelet_is_anyones_frames(count):
    x = torch.randn(3, 24, count, dtype=torch.float64)
    distances = shapelets.least_distances(shapelets.fit(x, 800), x).square()
    assert distances.min() > 0.05 and distances.amin(0).median() > 1  # in standard deviations; a copy is at 0


def test_leading_tells_which_way_a_circle_turns_and_together_does_not():
    angle = torch.linspace(0, 12 * torch.pi, 200)[:, None] * torch.tensor([1.0, -1.0])
    x = torch.stack([angle.cos(), angle.sin()])
    together, leading, _ = pairs.correlations(pairs.fit(x, dict.fromkeys(pairs.VIEWS, 100)), x)
    torch.testing.assert_close(leading[0], -leading[1])
    torch.testing.assert_close(together[0], together[1], rtol=0, atol=0.1)
    assert leading.abs().max() > 1


def test_a_glitch_cannot_make_the_features_large():
    features, train = (
        Views(size=1200, frames=128, values=1920, raw=0.35, saturation=1.5),
        list(torch.randn(30, 20, 70, dtype=torch.float64)),
    )
    glitch = train[0].clone()
    glitch[3] = 1e12
    assert features.transform(features.fit(train), [glitch]).square().mean().sqrt() < 6.01


def test_too_few_features_are_refused():
    with pytest.raises(UsageError, match=r"features\.size"):
        Views(size=500, frames=128, values=1920, raw=0.35, saturation=1.5)


def test_raw_measures_are_those_of_each_sequence_alone():
    train = [torch.randn(n, 3, dtype=torch.float64).cumsum(0) for n in (40, 7, 300, 1, 2)]
    state = raw.fit(train)
    for found, sequence in zip(raw.measures(state, train).numpy(), train, strict=True):
        x = ((sequence - state["centre"]) * state["gain"]).numpy()
        centred = x - x.mean(0)
        np.testing.assert_allclose(found[:3], np.log(np.abs(centred).mean(0) + raw.FLOOR), atol=1e-4)
        lagged = (centred[10:] * centred[:-10]).sum(0) / ((centred**2).sum(0) + raw.FLOOR**2 * len(x))
        np.testing.assert_allclose(found[-7:-4], lagged, atol=1e-4)
        assert found[-1] == pytest.approx(np.log(len(x)))
