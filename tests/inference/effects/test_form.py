"""Every edit to the default model's function takes effect, or is refused by its site's name."""

from functools import cache

import numpy as np
import pyro.distributions as dist
import pytest
import torch

from gesturezoo.models import hgauss
from gesturezoo.models.errors import ModelError
from tests import toys

SCHEME = toys.part("inference", "effects")
X = "dist.Normal(loc, noise[y])"
EFFECT = "dist.Normal(0.0, scale)"
LABEL = '            y = pyro.sample("label"'
FLOORS = "    # The floors"
RENAMED = ("\n\ndef hgauss(", "\n\nclass Mine(dist.Normal):\n    pass\n\n\ndef hgauss(")
CAUCHY = "    def log_prob(self, value):\n        return dist.Cauchy(self.loc, self.scale).log_prob(value)\n"


@cache
def answers(*changes):
    torch.manual_seed(0)
    data = toys.examples(sizes=(12, 12, 12), features=4)
    x = (data.x + 2 * torch.eye(3, 4)[data.y]).numpy()[:, None]
    classifier = toys.vector_classifier(
        model=toys.edited(hgauss, *changes), projection={"name": "ridge_pca", "components": 3}
    )
    fitted = classifier.fit(x, data.y.numpy(), data.subject.numpy())
    return fitted.personalize(x[:9] + 1, None, "new").predict_proba(x, "new")


@pytest.mark.parametrize(
    "change",
    [
        ("dist.HalfNormal(size)", "dist.LogNormal(0.0, 0.1)"),
        ("mean + shift[..., None, :] + style", "mean + style"),
        (X, "dist.Normal(loc, 2 + 0 * noise[y])"),
        ("dist.LogNormal(1.0, 1.5)", "dist.LogNormal(-3.0, 0.1)"),
    ],
)
@pytest.mark.slow
def test_an_edit_takes_effect(change):
    unused = [('shift = effect("shift", shift_std)', "")] * ("shift" in change[0])
    assert np.abs(answers(change, *unused) - answers()).max() > 0.01


@pytest.mark.slow
def test_a_class_of_another_name_with_the_same_density_is_taken():
    assert np.array_equal(answers(RENAMED, (X, "Mine(loc, noise[y])")), answers())


@pytest.mark.parametrize(
    ("old", "new", "site"),
    [
        (EFFECT, "dist.Laplace(0.0, scale)", "mean"),
        (EFFECT, "dist.Normal(0.1, scale)", "mean"),
        (EFFECT, "dist.StudentT(300.0, 0.0, scale)", "mean"),
        ("means = mean + shift", "means = mean + 0.5 * shift", "x"),
        ("dist.Normal(loc,", "dist.Normal(loc.clamp(-20, 20),", "x"),
        (X, "dist.StudentT(4.0, loc, noise[y])", "x"),
        (X, "dist.Cauchy(loc, noise[y])", "x"),
        (X, "dist.Normal(loc, noise[y] + 0.1 * loc.abs())", "x"),
        (X, "dist.Normal(loc, noise[y] * evenness[..., None])", "x"),
        ("obs=batch.x", "obs=batch.x.tanh()", "x"),
        ("poutine.mask(mask=batch.mask)", "poutine.mask(mask=batch.mask), poutine.scale(scale=0.5)", "label"),
        ("mask=batch.mask)", "mask=batch.mask & (batch.x[..., 0] > 0))", "label"),
        ('effect("shift", shift_std)', 'effect("shift", shift_std * mean[0].exp())', "shift"),
        ("dist.Categorical(shares)", "dist.Categorical(shares.square())", "label"),
        ("-1, n_classes)))", "-1, n_classes) + batch.x.new_tensor([0, 1, 2])))", "shares"),
        (FLOORS, f'    pyro.param("bias", batch.x.new_zeros(1))\n{FLOORS}', "bias"),
        ("    mean = effect", '    pyro.factor("penalty", -noise.sum())\n    mean = effect', "penalty"),
        (LABEL, f'            pyro.factor("extra", -means.square().sum((1, 2, 3))[:, None])\n{LABEL}', "extra|x"),
    ],
)
def test_what_the_algebra_cannot_do_is_refused(old, new, site):
    with pytest.raises(ModelError, match=f"'({site})'"):
        SCHEME.check(toys.edited(hgauss, (old, new)), None, toys.examples(sizes=(6, 6), features=4))


@pytest.mark.parametrize(
    ("old", "new", "site"), [(X, "Mine(loc, noise[y])", "x"), (EFFECT, "Mine(0.0, scale)", "mean")]
)
def test_a_normal_whose_density_was_edited_is_refused(old, new, site):
    model = toys.edited(hgauss, RENAMED, ("    pass\n", CAUCHY), (old, new))
    with pytest.raises(ModelError, match=f"site '{site}': its density must be Normal; use inference=svi"):
        SCHEME.check(model, None, toys.examples())


@pytest.mark.parametrize(("family", "site"), [(dist.Dirichlet, "shares"), (dist.Categorical, "label")])
def test_a_density_that_is_edited_in_place_is_refused(family, site, monkeypatch):
    plain = family.log_prob
    monkeypatch.setattr(family, "log_prob", lambda self, value: 2 * plain(self, value))
    with pytest.raises(ModelError, match=f"site '{site}'"):
        SCHEME.check(toys.edited(hgauss), None, toys.examples())


def test_a_model_of_the_labels_alone_is_refused():
    with pytest.raises(ModelError, match=r"'label'.*batch\.x"):
        SCHEME.check(toys.HBMR, None, toys.examples())
