import numpy as np
import pytest
import torch

from gesturezoo.data.synthetic import two_hmms
from tests import toys

FRAMES = toys.part("features", "frames")


def circle(n, turn=1, radius=1.0, centre=0.0):
    angle = turn * torch.linspace(0, 2 * torch.pi, n).double()
    return centre + radius * torch.stack([angle.cos(), angle.sin()], 1)


def strokes(n=96):
    """Circles of many sizes, either way round, all over a page."""
    return [circle(n, (-1) ** i, 1 + i % 7, 10 * torch.randn(2)) for i in range(40)]


def views(state):
    return {name.partition("/")[0] for name in state if "/" in name}


def test_without_views_the_frames_are_standardised_as_in_training():
    training = [1e6 + 1e-3 * torch.randn(n, 3).double() for n in (1, 40, 7)]
    plain = toys.part("features", "frames", views=[])
    frames = plain.transform(plain.fit(training), training)
    assert [tuple(x.shape) for x in frames] == [(1, 3), (40, 3), (7, 3)]
    torch.testing.assert_close(torch.cat(frames).mean(0), torch.zeros(3), atol=1e-5, rtol=0)
    torch.testing.assert_close(torch.cat(frames).std(0, correction=0), torch.ones(3))


def test_a_state_without_views_or_averaging_standardises_every_frame():
    state, stroke = {"mean": torch.tensor([1.0, 2.0]), "gain": torch.tensor([3.0, 0.5])}, circle(500)
    state["stride"] = torch.tensor(1)
    assert torch.equal(FRAMES.transform(state, [stroke])[0], ((stroke - state["mean"]) * state["gain"]).float())
    assert torch.equal(FRAMES.per_input_frame(state, torch.arange(500), 500), torch.arange(500))


def test_the_views_are_those_of_the_formulas():
    state, stroke = FRAMES.fit(strokes()), circle(50) + 0.1 * torch.randn(50, 2)
    assert state["stride"] == 4 and views(state) == {"shape", "heading", "vigour"}
    z = ((stroke - state["mean"]) * state["gain"]).numpy()
    p = np.array([z[t : t + 4].mean(0) for t in range(0, 50, 4)])
    d, v = p - p.mean(0), np.vstack([p[1:], p[-1]]) - np.vstack([p[0], p[:-1]])
    padded = np.pad(d, [(4, 4), (0, 0)], "edge")
    expected = {
        "shape": d / (d.std(0) + 0.1 * (d.std() + 0.1)),
        "heading": v / (np.sqrt((v**2).mean(1, keepdims=True)) + 0.1 * np.sqrt((v**2).mean())),
        "vigour": np.log([np.sqrt((padded[t : t + 9] ** 2).mean(0)) + 0.1 for t in range(13)]),
    }
    scaled = [(x - state[f"{name}/mean"].numpy()) * state[f"{name}/gain"].numpy() for name, x in expected.items()]
    np.testing.assert_allclose(FRAMES.transform(state, [stroke])[0], np.hstack([p, *scaled]), atol=1e-3)


def test_shape_and_heading_ignore_place_and_size_and_heading_tells_the_way_round():
    here, there, back = FRAMES.transform(
        FRAMES.fit(strokes()), [circle(96, 1, 4), circle(96, 1, 12, centre=30), circle(96, -1, 4)]
    )
    torch.testing.assert_close(here[:, 2:6], there[:, 2:6], atol=0.1, rtol=0)
    assert here[0, 5] > 1 and back[0, 5] < -1


def test_units_do_not_matter():
    training = strokes()
    other = [x * torch.tensor([1e-6, 1e4]) + 3 for x in training]
    torch.testing.assert_close(*(FRAMES.transform(FRAMES.fit(X), X) for X in (training, other)), atol=1e-4, rtol=0)


def test_jumps_are_neither_averaged_nor_taken_for_a_path():
    state = FRAMES.fit([torch.tensor(x).double() for x in two_hmms(100, 200, 1, seed=0).sequences])
    assert state["stride"] == 1 and not views(state)


def test_noise_whose_size_is_the_signal_keeps_its_vigour():
    state = FRAMES.fit([(1 + i % 5) * torch.randn(200, 2).double() for i in range(40)])
    assert state["stride"] == 1 and views(state) == {"vigour"}


def test_a_burst_is_not_steady_enough_for_vigour():
    bursts = [torch.randn(40, 2).double() * (1 + 9 * (torch.arange(40)[:, None] // 8 == i % 5)) for i in range(40)]
    assert not views(FRAMES.fit(bursts))


@pytest.mark.parametrize("n", [1, 2, 4, 5, 100_001])
def test_any_length_is_read_alone_and_mapped_back(n):
    state, stroke = FRAMES.fit(strokes()), circle(n)
    [alone], (_, together, _) = (
        FRAMES.transform(state, [stroke]),
        FRAMES.transform(state, [circle(7), stroke, circle(3)]),
    )
    assert torch.equal(alone, together) and alone.isfinite().all()
    assert torch.equal(FRAMES.per_input_frame(state, torch.arange(len(alone)), n), torch.arange(n) // 4)


def test_a_constant_channel_is_silent_and_a_wild_value_is_finite():
    state = FRAMES.fit([torch.nn.functional.pad(x, (1, 0), value=0.1) for x in strokes()])
    [frames] = FRAMES.transform(state, [torch.tensor([[5.0, 5.0, 1e300], [-7.0, 0.0, 0.0]] * 9, dtype=torch.float64)])
    assert frames.shape[1] == 12 and not frames[:, ::3].any()
    assert frames.isfinite().all()


@pytest.mark.parametrize("setting", [{"frames": 0}, {"keep": 1.5}, {"views": ["speed"]}, {"views": "shape"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"features.{next(iter(setting))}"):
        toys.part("features", "frames", **setting)
