"""What would be silently wrong is refused by the site's name."""

from dataclasses import replace

import pyro
import pyro.distributions as dist
import pytest
import torch

from gesturezoo.inference.base import Who
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.batch import Ragged
from gesturezoo.models.constants import statistic
from gesturezoo.models.errors import ModelError
from tests import toys

ZERO = torch.zeros(())


def edited(shift=lambda batch: 0.0, inputs=lambda batch: batch.x, subsample=True, prior=None):
    def model(batch):
        more = {"subsample": batch.subjects} if subsample else {}
        with pyro.plate("subjects", batch.n_subjects, dim=-2, **more):
            slope = pyro.sample("slope", prior or dist.Normal(0.0, 1.0))
            score = slope * inputs(batch)[..., 0] + shift(batch)
            with pyro.plate("examples", batch.n_examples, dim=-1):
                pyro.sample("label", dist.Categorical(logits=score[..., None] * torch.arange(3)), obs=batch.y)

    return model


def noisy(batch):
    return torch.nn.functional.dropout(batch.x)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"shift": lambda b: pyro.param("own", torch.zeros(b.n_subjects, 1))[b.subjects]}, "'own'"),
        ({"shift": lambda b: pyro.param("own", torch.zeros(b.n_subjects, 1), event_dim=0)}, "'own'"),
        ({"shift": lambda b: pyro.param("own", torch.zeros(100, 1))[b.subjects]}, "'own'"),
        ({"shift": lambda b: torch.stack([pyro.param(f"own_{g}", ZERO)[None] for g in b.subjects])}, "'own_1'"),
        ({"shift": lambda b: torch.stack([pyro.param(f"own_{g}", ZERO)[None] for g in b.names])}, "'own_"),
        ({"shift": lambda b: b.subjects[:, None].float()}, "'label'.*numbered"),
        ({"inputs": lambda b: b.x - b.x.mean(1, keepdim=True)}, "'label'.*statistic"),
        ({"inputs": lambda b: b.x / b.x.detach().std()}, "'label'.*statistic"),
        ({"inputs": lambda b: noisy(b) + b.x.mean()}, "'label'.*statistic"),
        ({"inputs": lambda b: b.x / b.n_examples}, "'label'.*size"),
        ({"shift": lambda b: 0.0 if b.y is None else b.y}, r"'label'.*batch\.y"),
        ({"shift": lambda b: pyro.factor("wall", ZERO) or 0.0}, "'wall'.*gradient"),
        ({"shift": lambda b: pyro.param("slope", ZERO)}, "'slope' shares its name"),
        ({"subsample": False}, r"'slope'.*subsample=batch\.subjects"),
        ({"prior": dist.Normal(0.0, 1.0).mask(False)}, "'slope' has a flat prior"),
    ],
)
def test_refused(edit, message):
    with pytest.raises(ModelError, match=message):
        Program.of(edited(**edit), replace(toys.examples(), names=("a", "b", "c")))


def test_a_statistic_is_that_of_the_whole_training_set(fit, probs):
    data = toys.examples()
    centred = edited(inputs=lambda b: b.x - statistic("mean", lambda: b.x[b.mask].mean(0)))
    posterior, reloaded = fit(centred, data, fewest_steps=3)
    at_the_mean = probs(reloaded(posterior), data.x.mean(0, keepdim=True), Who(0))
    torch.testing.assert_close(at_the_mean, torch.full((1, 3), 1 / 3))


@pytest.mark.slow
def test_padding_never_counts_though_the_mask_is_forgotten(fit):
    data = toys.examples(sizes=(60, 1))
    assert (
        fit(edited(), replace(data, x=torch.ones(61, 2), y=0 * data.y + 1), "nuts")[0].draws(60)["slope"][..., 1].std()
        > 0.4
    )


def test_only_svi_takes_a_model_that_is_random_itself(fit):
    assert fit(edited(inputs=noisy), toys.examples(), fewest_steps=3)[0].adapts
    with pytest.raises(ModelError, match="'label': it changes from run to run"):
        fit(edited(inputs=noisy), toys.examples(), "nuts")


def test_lbfgs_refuses_a_subject_plate():
    model = edited(inputs=lambda batch: batch.x.frames[batch.x.starts])
    data = toys.examples()
    with pytest.raises(ModelError, match="'slope': it is a subject's"):
        toys.part("inference", "lbfgs").fit(model, None, replace(data, x=Ragged.of(data.x[:, None])))


def test_a_scheme_that_predicts_from_the_label_alone_refuses_a_model_of_the_features():
    with pytest.raises(ModelError, match=r"site 'label': another site depends on it.*inference=svi"):
        toys.part("inference", "exact").check(toys.part("model", "hgauss"), None, toys.examples(features=4))


def test_a_model_of_frames_that_is_given_vectors_asks_for_frames(fit):
    with pytest.raises(ModelError, match="needs features=frames"):
        fit(edited(inputs=lambda batch: batch.x.padded()[0]), toys.examples())
