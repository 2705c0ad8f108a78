"""The algebra beside the model function itself: its curvature, which is exact, and NUTS."""

from functools import partial

import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS
from pyro.infer.mcmc.util import initialize_model
from pyro.ops.stats import effective_sample_size

from gesturezoo.inference.effects import algebra, sampling
from gesturezoo.inference.effects.algebra import Statistics
from gesturezoo.inference.effects.form import Form
from gesturezoo.inference.effects.predictive import Predictive
from gesturezoo.inference.effects.scales import fit_scales
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.batch import Examples, WithClasses
from tests import toys

MODEL = WithClasses.of(toys.part("model", "hgauss"), "ab", 2)


def predictive(shared, own, session, variances):
    means, spreads = algebra.session_means(algebra.subject_means(shared, own, variances), own, variances)
    unused = torch.ones(2)
    return Predictive(means[session], spreads[session], variances.noise, unused, unused, unused, 2)


@pytest.fixture(scope="module")
def tiny():
    """Two subjects with uneven cells, some of them empty; and the model at fixed scales."""
    torch.manual_seed(0)
    y, subject = torch.tensor([0, 0, 1, 1, 0, 1, 1, 0, 1]), torch.tensor([0, 0, 0, 0, 0, 1, 1, 1, 1])
    examples = Examples(2 * torch.randn(9, 3), y, subject, 2, 2, torch.tensor([0, 0, 0, 1, 1, 0, 0, 1, 1]))
    form = Form.of(Program.of(MODEL, examples))
    run = form.run({}, lambda msg: 0.7 + 0.6 * torch.rand(msg["fn"].shape()))
    fixed = {name: value for name, value in run.values.items() if name not in form.effects}
    fixed |= {"evenness": torch.ones(2, 1), "shares": torch.full((2, 1, 2), 0.5)}
    variances, people = form.variances(run), Statistics.by_subject(examples)
    model = partial(poutine.condition(MODEL, fixed), examples.batch())
    return examples, model, form.effect_variances(run), variances, people, algebra.shared_means(people, variances)


def session_means(values):
    own = values["mean"][..., None, None, :, :] + values["shift"][..., None, :] + values["style"]
    return own + values["session_shift"][..., None, :] + values["session_style"]


def drawn(tiny, n):
    _, _, sites, variances, people, shared = tiny
    found = sampling.effects(sites, shared, people, variances, n)
    return found | {name: found[name][:, :, None] for name in ("shift", "style")}


def test_the_means_and_the_evidence_are_those_of_the_function(tiny):
    examples, model, _, variances, people, _ = tiny
    start, potential, _, trace = initialize_model(model)

    def named(flat):
        parts = flat.split([value.numel() for value in start.values()])
        return {name: part.view_as(start[name]) for name, part in zip(start, parts, strict=True)}

    def energy(flat):
        return potential(named(flat))

    zero = torch.zeros(sum(value.numel() for value in start.values()))
    covariance = torch.autograd.functional.hessian(energy, zero).inverse()
    mean = -covariance @ torch.autograd.functional.jacobian(energy, zero)
    sums = torch.autograd.functional.jacobian(lambda flat: session_means(named(flat)), zero)
    others = algebra.shared_means(people[:1], variances)
    for session in range(2):  # the second subject, personalized after training on the first
        density, weights = predictive(others, people[1], session, variances), sums[1, session]
        torch.testing.assert_close(density.mean.float(), weights @ mean, atol=1e-4, rtol=0)
        torch.testing.assert_close(
            density.mean_variance.float(), (weights @ covariance * weights).sum(-1), atol=1e-4, rtol=0
        )

    rest = trace.log_prob_sum(lambda name, site: site["is_observed"] and name != "x")
    expected = (2 * torch.pi * covariance).logdet() / 2 - energy(mean) - rest
    squares = torch.zeros(2, 3).index_add_(0, examples.y, examples.x.square())
    found = algebra.log_likelihood(Statistics.stacked(people), squares, variances)
    assert float(found) == pytest.approx(float(expected), abs=1e-3)

    draws = drawn(tiny, 20_000)
    flat = torch.cat([draws[name].flatten(1) for name in start], 1)
    torch.testing.assert_close(flat.mean(0), mean, atol=0.04, rtol=0)
    torch.testing.assert_close(flat.T.cov(), covariance, atol=0.06, rtol=0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_nuts_on_the_same_function_agrees(tiny):
    kernel = NUTS(tiny[1], step_size=0.25, adapt_step_size=False, adapt_mass_matrix=False, max_tree_depth=3)
    mcmc = MCMC(kernel, num_samples=150, warmup_steps=15, disable_progbar=True)
    mcmc.run()
    theirs, ours = session_means(mcmc.get_samples()), session_means(drawn(tiny, 5000))
    error = theirs.std(0) / effective_sample_size(theirs[None]).clamp(10, 150).sqrt()
    assert ((theirs.mean(0) - ours.mean(0)) / error).abs().max() < 4
    assert (theirs.std(0) / ours.std(0)).log().mean().abs() < 0.1


def test_leaving_an_example_out_is_exact_for_a_label(tiny):
    examples, _, _, variances, people, shared = tiny

    def density(own):
        return predictive(shared, own, 0, variances)

    z, shares = examples.x[:1], torch.tensor([[1.0, 0.0]])
    fewer = people[0].plus(Statistics.of(z, -shares, torch.tensor([0])))
    quick, slow = density(people[0]).leave_one_out(z, shares), density(fewer).terms(z)
    torch.testing.assert_close(quick.distance[0, 0, 0], slow.distance[0, 0, 0], atol=1e-5, rtol=0)
    torch.testing.assert_close(quick.log_det[0, 0, 0], slow.log_det[0, 0, 0], atol=1e-5, rtol=0)


def test_the_scales_of_simulated_people_are_recovered():
    subject, session, y, _ = torch.cartesian_prod(*map(torch.arange, (24, 3, 3, 4))).T
    shift, session_style = (
        torch.tensor([2.0, 0.1]) * torch.randn(24, 2),
        torch.randn(24, 3, 3, 2) * torch.tensor([0.1, 1]),
    )
    shift[:, 0] *= 2 / shift[:, 0].std()
    x = 3 * torch.randn(3, 2)[y] + shift[subject] + session_style[subject, session, y] + 0.7 * torch.randn(len(y), 2)
    examples = Examples(x, y, subject, 24, 3, session)
    form = Form.of(Program.of(WithClasses.of(toys.part("model", "hgauss", subject_scale=3.0), "abc", 2), examples))
    common, own, noise = form.variances(form.run(fit_scales(form, examples, 24, 20)[0]))
    assert noise.sqrt().mean() == pytest.approx(0.7, rel=0.1)
    assert common[algebra.SUBJECT].sqrt().tolist() == pytest.approx([2, 0.1], abs=0.5)
    assert own[algebra.SESSION].sqrt().mean(0).tolist() == pytest.approx([0.1, 1], abs=0.25)


@pytest.mark.parametrize("classes, common, count, own", [(4, 0.25, 1, 2.0), (3, 0.7, 5, 23 / 105), (9, 1.0, 100, 0.5)])
def test_without_its_only_subject_the_posterior_is_the_prior(classes, common, count, own):
    """At the first two, taking out the diagonal of the subject's precision alone would leave a singular matrix."""
    ones = torch.ones(classes, 1).double()
    levels = ones.new_tensor([[0.0], [common], [0.0]]), torch.stack([own * ones, 0 * ones, 0 * ones])
    variances, theirs = algebra.Variances(*levels, ones), Statistics(count * ones.T, count * torch.randn(1, classes, 1))
    mean, covariance = algebra.cavity(algebra.shared_means([theirs], variances), theirs, variances)
    torch.testing.assert_close(mean, 0 * ones.T, atol=1e-6, rtol=0)
    torch.testing.assert_close(covariance.dense(), variances.covariance(algebra.EVERYONE).dense(), atol=1e-6, rtol=0)
