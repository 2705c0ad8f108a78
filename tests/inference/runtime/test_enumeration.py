"""Models of the features under svi and nuts: the default's function, edits of it, and the sum over a missing label."""

import numpy as np
import pytest
import torch

from gesturezoo import Classifier, load
from gesturezoo.errors import ModelError, UsageError
from gesturezoo.inference.base import Who
from gesturezoo.inference.runtime import enumeration
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.read import fixed_value
from gesturezoo.models import hgauss
from gesturezoo.models.batch import UNLABELLED
from tests import toys
from tests.toys import further

SVI = {"name": "svi", "epochs": 50, "personalize_epochs": 60, "learning_rate": 0.08, "draws": 16, "progress": False}
SMALL = {"features": {"name": "resample", "size": 16}, "projection": {"name": "ridge_pca", "components": 3}}
TRAIN, NEW = toys.gestures("abcd", each=10), toys.gestures(["new"], seed=1)
X = "dist.Normal(loc, noise[y])"
SHIFT = 'shift = effect("shift", shift_std)'
EDITS = {
    "x": [(X, "dist.StudentT(2.0, loc, noise[y])")],
    "own_noise|x": [
        (SHIFT, f'own_noise = pyro.sample("own_noise", dist.LogNormal(0.0, 0.5))\n        {SHIFT}'),
        (X, "dist.Normal(loc, noise[y] * own_noise[..., None])"),
    ],
    "loadings|factors": [
        ("    mean = effect", '    loadings = effect("loadings", shift_std.expand(2, -1))\n    mean = effect'),
        (SHIFT, 'shift = effect("factors", torch.ones(2)) @ loadings'),
    ],
}


def test_an_unknown_label_is_summed_out():
    data = toys.examples()
    program = Program.of(toys.part("model", "hgauss"), data)

    def log_likelihood(*y):
        batch = program.batch(data.x[:3], torch.tensor(y), Who(0), torch.tensor([0, 1, 1]))
        return enumeration.log_likelihood(program.run(batch, lambda _, msg: fixed_value(msg)))

    each = torch.stack([log_likelihood(first, 2, last) for first in range(3) for last in range(3)])
    torch.testing.assert_close(log_likelihood(UNLABELLED, 2, UNLABELLED), each.logsumexp(0))


def under_svi(model=None):
    """Cross-validation personalizes too, which a test of an edit need not wait for."""
    return Classifier(model, inference=SVI | {"epochs": 25, "personalize_epochs": 1}, **SMALL).fit(TRAIN)


@pytest.fixture(scope="module")
def unedited():
    return under_svi()


@pytest.mark.slow
def test_the_default_model_runs_under_svi(tmp_path):
    fitted = Classifier(inference=SVI, **SMALL).fit(TRAIN)
    assert fitted.score(NEW, NEW.labels) > 0.9
    noise = np.random.default_rng(0).normal(0, 2, (200, 15, 2))
    # Three components show too little noise.
    whole = Classifier(inference=SVI | {"personalize_epochs": 1}, features=SMALL["features"]).fit(TRAIN)
    assert np.median(whole.familiarity(noise, "new")) < 0.05 < np.median(whole.familiarity(NEW))
    mine = fitted.personalize(NEW, None, "new")
    assert mine.score(NEW, NEW.labels) > 0.9
    assert (
        mine.posterior(50)["shift"][0, :, -1].std(0).mean()
        < fitted.personalize([], [], "new").posterior(50)["shift"][0, :, -1].std(0).mean()
    )
    mine.save(tmp_path / "model.h5")
    for method in ("predict_proba", "familiarity"):
        np.testing.assert_allclose(
            *(getattr(one, method)(NEW) for one in (mine, load(tmp_path / "model.h5"))), atol=1e-6
        )
    np.testing.assert_allclose(mine.predict_proba(NEW.take([4])), mine.predict_proba(NEW)[4:5], atol=1e-5)
    with pytest.raises(UsageError, match="cannot add a class"):
        mine.add_class(noise, "noise", "new")


@pytest.mark.slow
@pytest.mark.parametrize("site", ["x", further("own_noise|x"), further("loadings|factors")])
def test_an_edit_that_effects_refuses_takes_effect_under_svi(unedited, site):
    model = toys.edited(hgauss, *EDITS[site])
    with pytest.raises(ModelError, match=f"site '({site})'.*use inference=svi"):
        Classifier(model=model, inference="effects", **SMALL).fit(TRAIN)
    edited = under_svi(model)
    assert edited.score(NEW, NEW.labels) > 0.9
    assert np.abs(np.log(edited.predict_proba(NEW) / unedited.predict_proba(NEW))).mean() > 0.01
    assert set(site.split("|")) - {"x"} < edited.posterior(1).keys()
