import torch

from gesturezoo.data.features.frames import Frames


def test_training_frames_are_standardised_and_others_use_their_statistics():
    training = [1e6 + 1e-3 * torch.randn(n, 3).double() for n in (1, 40, 7)]
    state = Frames().fit(training)
    frames = Frames().transform(state, training)
    assert [tuple(x.shape) for x in frames] == [(1, 3), (40, 3), (7, 3)]
    torch.testing.assert_close(torch.cat(frames).mean(0), torch.zeros(3), atol=1e-5, rtol=0)
    torch.testing.assert_close(torch.cat(frames).std(0, correction=0), torch.ones(3))
    assert torch.equal(Frames().transform(state, training[:1])[0], frames[0])


def test_a_constant_channel_is_silent_and_a_wild_value_is_finite():
    state = Frames().fit([torch.tensor([[0.1, 0.0, 1.0], [0.1, 0.0, 2.0], [0.1, 0.0, 3.0]], dtype=torch.float64)])
    [frames] = Frames().transform(state, [torch.tensor([[5.0, 5.0, 1e300]], dtype=torch.float64)])
    assert frames[0, :2].tolist() == [0, 0]
    assert frames.isfinite().all()
