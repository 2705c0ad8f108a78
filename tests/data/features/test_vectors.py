"""What every feature option that gives one vector a sequence must do."""

import pytest
import torch

from gesturezoo.data.features.resample import Resample
from gesturezoo.data.features.rocket import Rocket
from gesturezoo.data.features.views import Views
from gesturezoo.data.settings import UsageError

OPTIONS = [
    Resample(size=60),
    Rocket(size=420, frames=200),
    Views(size=1200, frames=200, values=1920, raw=0.35, saturation=1.5),
]
every_option = pytest.mark.parametrize("features", OPTIONS, ids=lambda option: type(option).__name__)


def walks(count=40, channels=3):
    return [torch.randn(int(n), channels, dtype=torch.float64).cumsum(0) for n in torch.randint(20, 50, (count,))]


def fitted(features, train, test):
    torch.manual_seed(1)
    return features.transform(features.fit(train), test)


@every_option
def test_training_features_are_centred_float32(features):
    train = walks()
    x = fitted(features, train, train)
    assert x.dtype == torch.float32
    assert len(x) == len(train)
    assert x.mean(0).abs().mean() < 1e-3
    assert 0.7 < x.square().mean() < 1.05


@every_option
def test_a_sequence_does_not_depend_on_its_batch(features):
    train = [walk.round() for walk in walks(150)]  # whole numbers, so that responses tie with thresholds
    train += [train[0][:1], train[1][:2]]
    state = features.fit(train)
    alone = torch.cat([features.transform(state, [sequence]) for sequence in train])
    torch.testing.assert_close(features.transform(state, train), alone, rtol=0, atol=1e-4)


@every_option
def test_units_and_offsets_do_not_matter(features):
    train, test = walks(), walks(10)
    scale, offset = torch.tensor([1e-6, 1.0, 1e6]).double(), torch.tensor([0.0, 1e7, -1e9]).double()
    moved = fitted(features, [x * scale + offset for x in train], [x * scale + offset for x in test])
    assert (moved - fitted(features, train, test)).abs().mean() < 1e-3


@every_option
def test_a_channel_that_was_constant_in_training_is_ignored(features):
    def with_level(sequences, level):
        return [torch.nn.functional.pad(x, (0, 1), value=level) for x in sequences]

    state, test = features.fit(with_level(walks(), 0.1)), walks(5)
    x = features.transform(state, with_level(test, 0.1))
    assert torch.equal(x, features.transform(state, with_level(test, 1e6)))
    assert x.std(0).mean() > 0.1


@every_option
@pytest.mark.parametrize("frames", [1, 2, 9])
def test_very_short_sequences_are_told_apart(features, frames):
    train = [x[:frames] for x in walks(10)]
    x = fitted(features, train, [*train, walks(1)[0]])
    assert x.isfinite().all()
    assert len(x.unique(dim=0)) == 11


@every_option
def test_silence_gives_zeros(features):
    train = [torch.ones(12, 2, dtype=torch.float64)] * 3
    assert not fitted(features, train, train).any()


@every_option
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_features(features):
    train = walks()
    moved = [x.cuda() for x in train]
    state = features.fit(moved)
    expected = features.transform({key: value.cpu() for key, value in state.items()}, train)
    torch.testing.assert_close(features.transform(state, moved).cpu(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "name"),
    [(lambda: Resample(size=0), "size"), (lambda: Rocket(83, 200), "size"), (lambda: Rocket(84, 9.5), "frames")],
)
def test_a_bad_setting_is_named(make, name):
    with pytest.raises(UsageError, match=f"features.{name}"):
        make()
