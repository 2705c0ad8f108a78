"""Every edit to the default model's function takes effect, or is refused by its site's name."""

import inspect
from functools import partial

import pytest
import torch

from gesturezoo.inference.base import Support, Who
from gesturezoo.models import hgauss
from gesturezoo.models.errors import ModelError
from tests import toys

SCHEME = toys.part("inference", "effects", components=3, steps=3, folds=2)
NOISE = "TemperedNormal(loc, noise[y], temper=temper)"
LABEL = '            y = pyro.sample("label"'


def edited(old, new):
    source, names = inspect.getsource(hgauss), {}
    assert old in source
    exec(source.replace(old, new), names)
    return partial(names["hgauss"], **toys.part("model", "hgauss").keywords)


def answers(model):
    torch.manual_seed(0)
    examples = toys.examples(sizes=(12, 12, 12), features=4)
    examples.x[:, :3] += 2 * torch.eye(3)[examples.y]
    pool = Support(examples.x[:9] + 1, torch.full((9,), -1), torch.zeros(9).long())
    return SCHEME.fit(model, None, examples).personalize(pool, Who(3)).predict(examples.x, Who(3)).mean(0)


@pytest.fixture(scope="module")
def unedited():
    return answers(edited("", ""))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("dist.HalfNormal(size)", "dist.LogNormal(0.0, 0.1)"),
        (' + effect("shift", shift_scale)[..., None, :]', ""),
        ("noise[y],", "2 + 0 * noise[y],"),
        ("temper=temper", "temper=temper._replace(score_sharpness=2.0)"),
        ("tails=tails", 'tails=held_out("tails", dist.LogNormal(0.0, 0.1))'),
        ("dist.LogNormal(1.0, 1.5)", "dist.LogNormal(-3.0, 0.1)"),
    ],
)
def test_an_edit_takes_effect(unedited, old, new):
    assert (answers(edited(old, new)) - unedited).abs().max() > 0.01


@pytest.mark.parametrize(
    ("old", "new", "site"),
    [
        ("dist.Normal(0.0, scale)", "dist.Laplace(0.0, scale)", "mean"),
        ("dist.Normal(0.0, scale)", "dist.Normal(0.1, scale)", "mean"),
        ("own = mean + effect", "own = mean + 0.5 * effect", "x"),
        ("TemperedNormal(loc,", "TemperedNormal(loc.clamp(-20, 20),", "x"),
        (NOISE, "dist.StudentT(4.0, loc, noise[y])", "x"),
        ("noise[y],", "noise[y] + 0.1 * loc.abs(),", "x"),
        ("noise[y],", "noise[y] * evenness[..., None],", "x"),
        ("obs=batch.x", "obs=batch.x.tanh()", "x"),
        ("tails=tails", "tails=noise[0, 0]", "x"),
        ("poutine.mask(mask=batch.mask)", "poutine.mask(mask=batch.mask), poutine.scale(scale=0.5)", "label"),
        ('effect("shift", shift_scale)', 'effect("shift", shift_scale * mean[0].exp())', "shift"),
        ("dist.Categorical(shares)", "dist.Categorical(shares.square())", "label"),
        ("n_classes)))", "n_classes) + batch.x.new_tensor([0, 1, 2])))", "shares"),
        ("    n_scores =", '    pyro.param("bias", batch.x.new_zeros(1))\n    n_scores =', "bias"),
        ("    # A new person", '    pyro.factor("penalty", -noise.sum())\n    # A new person', "penalty"),
        (LABEL, f'            pyro.factor("extra", -own.square().sum((1, 2, 3))[:, None])\n{LABEL}', "extra|x"),
    ],
)
def test_what_is_beyond_the_algebra_is_refused(old, new, site):
    with pytest.raises(ModelError, match=f"'({site})'"):
        SCHEME.check(edited(old, new), None, toys.examples(sizes=(6, 6), features=4))


def test_a_model_of_the_labels_alone_is_refused():
    with pytest.raises(ModelError, match=r"'label'.*batch\.x"):
        SCHEME.check(toys.HBMR, None, toys.examples())
