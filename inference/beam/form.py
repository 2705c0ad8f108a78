"""Read a model function for the beam sampler: its priors, features and link, or the site that cannot be honoured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution, Gamma, LogNormal

from gesturezoo.guides.families import typical
from gesturezoo.inference.base import State
from gesturezoo.inference.beam.concentration import Hyperprior, within_limits
from gesturezoo.inference.beam.hdp import Hyperpriors
from gesturezoo.inference.beam.subjects import SubjectRows
from gesturezoo.inference.beam.sweep import BeamPrior, Processes
from gesturezoo.inference.runtime.matching import Matcher, same, simplex_probes
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.run import NO_CHAIN, Run, chain_arguments, chain_of, is_scaled, level
from gesturezoo.models.batch import LABEL, Batch, Examples, Model, Ragged
from gesturezoo.models.chain import CHAIN, Weights
from gesturezoo.models.errors import ModelError
from gesturezoo.models.sticks import LEAST_MEAN, TINY

NAMES = Processes._fields
CONCENTRATIONS = [f"{kind}_{name}" for name in NAMES for kind in ("gamma", "alpha")]
WEIGHTS = [f"{kind}_{name}" for name in NAMES for kind in ("beta", "pi")]
TEMPERATURE = "temperature"
KAPPAS = [f"kappa_{name}" for name in NAMES]
OWN = [f"own_{name}" for name in (*NAMES, "means")]
# For a temperature that is a `pyro.param`: all but flat, and small because log Z grows with a sequence's length.
ANY_TEMPERATURE = LogNormal(math.log(0.01), 10.0, validate_args=False)

match = Matcher("beam", instead=None)


@dataclass(frozen=True)
class BeamForm:
    model: Model
    f: Ragged  # the training features, as the model passes them to the chain
    prior: BeamPrior
    temperature: Distribution  # its prior
    start: dict[str, float]  # the concentrations, from their priors
    statistics: State
    probe: Ragged  # one frame, on which to run the model for the sake of its link
    n_classes: int

    def link(self, processes: Processes, own: SubjectRows | None = None) -> Weights:
        """The weights of the subjects in `own`, in their plate, or else everyone's."""
        values = {**self.statistics, **site_values(processes), TEMPERATURE: torch.ones(())}
        if self.prior.kappa:
            kappa = [self.start[name] for name in KAPPAS]
            values |= own_values(own or fresh_subject(processes.pi, kappa, self.prior.means))
        weights = chain_of(self.model, self.probe_batch(1 if own is None else len(own.x)), values)[1]
        _check_finite(weights)
        weights = Weights(*(theta.double() for theta in weights))
        return weights.at(0, 0) if own is None else weights

    def probe_batch(self, subjects: int) -> Batch:
        rows = torch.zeros(subjects, 1, dtype=torch.long)
        return Batch(self.probe[rows], None, rows == 0, torch.arange(subjects), subjects, self.n_classes)


def fresh_subject(pi: Sequence[np.ndarray], kappa: Sequence[float], means: np.ndarray) -> SubjectRows:
    """The mean of a fresh subject."""
    return SubjectRows(pi[0][None], pi[1][None], pi[2][None], means[None, :-1], kappa)


def own_values(own: SubjectRows) -> State:
    values = {name: torch.from_numpy(x)[:, None].clamp(min=TINY) for name, x in zip(OWN, own[:4], strict=True)}
    return values | {name: torch.tensor(x, dtype=torch.float64) for name, x in zip(KAPPAS, own.kappa, strict=True)}


def site_values(processes: Processes) -> State:
    values = {}
    for name, process, pi in zip(NAMES, processes, processes.pi, strict=True):
        values[f"gamma_{name}"] = torch.tensor(process.gamma, dtype=torch.float64)
        values[f"alpha_{name}"] = torch.tensor(process.alpha, dtype=torch.float64)
        values[f"beta_{name}"] = torch.from_numpy(np.maximum(np.exp(process.log_beta), TINY))
        values[f"pi_{name}"] = torch.from_numpy(pi)
    return values


def _concentration(site: Any) -> Tensor | None:
    """A value for a concentration or the temperature, checked before the model builds a distribution on it."""
    name, prior = site["name"], site["fn"]
    if name not in (*CONCENTRATIONS, *KAPPAS, TEMPERATURE):
        return None
    if prior.shape() != () or prior.support.is_discrete or not getattr(prior.support, "lower_bound", -1) >= 0:
        match.refuse(name, "its prior must be continuous, over one positive number; to fix it, pass obs=")
    return 0.1 + torch.rand(()) if name == TEMPERATURE else torch.tensor(within_limits(float(prior.sample())))


def _temperature(msg: Any) -> Tensor:
    if msg["name"] != TEMPERATURE:
        match.refuse(msg["name"], "it learns no parameter but the temperature; make this one a constant")
    return 0.1 + torch.rand(())


def _log_z(msg: Any) -> Tensor:
    f, weights = chain_arguments(msg)
    classes = weights.y.shape[-2]
    return torch.logspace(0, 3, classes, dtype=torch.float64) * torch.randn(*f.lengths.shape, classes)


@torch.no_grad()
def read(model: Model, examples: Examples) -> BeamForm:
    """Run the model twice, from different draws, and check that it is one that the sampler's updates are for."""
    if examples.y is None or not isinstance(examples.x, Ragged):
        raise ModelError("inference=beam needs labelled sequences of frames, as features=frames gives")
    batch = Batch.of_one(examples.x.compact(), examples.y, examples.n_classes)
    first, second = _run(model, batch), _run(model, batch)
    sites, others, f = first.sites, second.sites, _chain(first)[0]
    if not torch.equal(f.frames, _chain(second)[0].frames):
        match.refuse(LABEL, "its features must not depend on anything random")
    if not (f.frames >= 0).all() or f.lengths.shape != batch.mask.shape:
        match.refuse("pi_x", "it counts each example's features, so none may be negative; see signed_parts")
    _check_finite(_chain(first)[1])
    if not math.isclose(sticky := _sticky(sites), _sticky(others), rel_tol=1e-4):
        match.refuse("pi_e", "what a sticky prior adds must be one fixed number")
    priors = {name: _prior(site, others[name]) for name, site in sites.items() if name not in (*WEIGHTS, *OWN, LABEL)}
    kappas = [name for name in KAPPAS if name in sites]
    prior = BeamPrior(
        [Hyperpriors(priors[f"gamma_{name}"], priors[f"alpha_{name}"]) for name in NAMES],
        cap=sites["beta_e"]["value"].shape[-1] - 1,
        sticky=sticky,
        kappa=[priors[name] for name in kappas],
        means=_means(f).numpy(),
    )
    start = {name: float(sites[name]["value"]) for name in (*CONCENTRATIONS, *kappas)}
    start |= {name: float(typical(known)) for name in kappas if (known := priors[name])}  # they get few sweeps
    statistics = Program.of(model, examples).require(match, params=True).constants
    probe = Ragged.of([batch.x[0, :1].packed()[:1]])
    temperature = priors.get(TEMPERATURE) or ANY_TEMPERATURE
    form = BeamForm(model, f, prior, temperature, start, statistics, probe, batch.n_classes)
    _check_link(form, first)
    return form


def _run(model: Model, batch: Batch) -> Run:
    """Draws from the prior, but makes up log Z and the temperature, to see what the model does with them."""
    run = Run(model, batch, {}, sample=_concentration, param=_temperature, chain=_log_z)
    sites = run.sites
    for name in sites:
        if name not in (*CONCENTRATIONS, *WEIGHTS, *KAPPAS, *OWN, TEMPERATURE, LABEL):
            match.refuse(name, "it updates only the three Dirichlet processes and their concentrations")
        if name != LABEL and level(sites[name]) != (name in OWN):
            match.refuse(name, f"the subjects' plate holds {', '.join(OWN)}, and no other latent site")
    has_subjects = bool(sites.keys() & {*KAPPAS, *OWN})
    for name in (*CONCENTRATIONS, *WEIGHTS, *(KAPPAS + OWN) * has_subjects, LABEL, *sites.keys() & {TEMPERATURE}):
        if name not in sites:
            match.refuse(name, "the model has no such site; it needs those of models/ihcrf.py")
        if is_scaled(sites[name]) or not (sites[name]["mask"] is None or torch.as_tensor(sites[name]["mask"]).all()):
            match.refuse(name, "it must not be scaled or masked")
    states = sites["beta_e"]["value"].shape[-1] - 1
    rows = (_chain(run)[0].shape[-1],), (batch.n_classes,), (batch.n_classes, states + 1)
    for name, shape in zip(NAMES, rows, strict=True):
        _check_process(sites, name, (*shape, states + 1))
    if has_subjects:
        _check_subjects(sites, _means(_chain(run)[0]))
    _check_label(run, batch)
    return run


def _means(f: Ragged) -> Tensor:
    return f.packed().mean(0).double().clamp(min=LEAST_MEAN)


def _sticky(sites: dict[str, Any]) -> float:
    """What the prior of the first state's transition to itself has beyond α β."""
    plain = sites["alpha_e"]["value"] * sites["beta_e"]["value"][0]
    more = float(match.dirichlet(sites["pi_e"]).flatten(0, -2)[1, 0] - plain)
    return more if more > 1e-6 * plain else 0.0


def _check_subjects(sites: dict[str, Any], means: Tensor) -> None:
    for name, scale in zip(NAMES, (means[:, None], 1, 1), strict=True):
        own, expected = sites[f"own_{name}"], sites[f"kappa_{name}"]["value"] * scale * sites[f"pi_{name}"]["value"]
        if own["is_observed"] or not same(match.dirichlet(own), expected[None, None]):
            match.refuse(own["name"], f"its prior must be DP(kappa_{name}{' * means' * (name == 'x')}, pi_{name})")
    kappa = sites["kappa_x"]["value"].double()
    probes, gamma = [factor * means[None, None, :-1] for factor in (0.5, 3)], Gamma(kappa * means[:-1], kappa)
    match.require_density(sites["own_means"], probes, gamma.log_prob, "Gamma(kappa_x * means, kappa_x)")


def _chain(run: Run) -> tuple[Ragged, Weights]:
    if len(calls := run.of_type(CHAIN)) != 1:
        match.refuse(LABEL, "the model must call log_partition once" if calls else NO_CHAIN)
    return chain_arguments(calls[0])


def _check_process(sites: dict[str, Any], name: str, shape: tuple[int, ...]) -> None:
    gamma, alpha, beta, pi = (sites[f"{kind}_{name}"] for kind in ("gamma", "alpha", "beta", "pi"))
    wanted = f"GEM(gamma_{name}, max_states), with one cap for all three"
    if beta["is_observed"] or beta["value"].shape != shape[-1:]:
        match.refuse(beta["name"], f"its prior must be {wanted}")

    def stick_breaking(value: Tensor) -> Tensor:
        """Each break is Beta(1, γ), and its Jacobian is one over the stick that was left."""
        left, concentration = value.flip(0).cumsum(0).flip(0).log(), torch.as_tensor(gamma["value"]).double()
        return (concentration.log() + (concentration - 1) * left.diff() - left[:-1]).sum()

    match.require_density(beta, simplex_probes(beta["value"]), stick_breaking, wanted)
    expected = (alpha["value"] * beta["value"]).expand(shape)
    if name == "e" and pi["value"].shape == shape:
        expected = expected + _sticky(sites) * torch.ones(shape[-1] - 1).diag(-1)
    if pi["is_observed"] or not same(match.dirichlet(pi), expected):
        match.refuse(pi["name"], f"its prior must be Dirichlet(alpha_{name} * beta_{name}), of shape {list(shape)}")


def _check_label(run: Run, batch: Batch) -> None:
    match.require_observed(run, LABEL)
    logits = run.values.get(TEMPERATURE, torch.nan) * run.of_type(CHAIN)[0]["value"]
    if not same(batch.class_logits(run.label["fn"], stated=False), logits.log_softmax(-1)):
        match.refuse(LABEL, "its density must be that of Categorical(logits=temperature * log_partition(...))")


def _prior(site: Any, other: Any) -> Hyperprior:
    """None for a concentration that the model observes, and so fixes."""
    name, prior = site["name"], site["fn"]
    if site["is_observed"]:
        value = torch.as_tensor(site["value"])
        if value.shape != () or not value > 0 or not same(value, torch.as_tensor(other["value"])):
            match.refuse(name, "a fixed concentration must be one positive number, which no other site moves")
        return None
    value = site["value"]
    if not (other["fn"].support.check(value) and same(prior.log_prob(value), other["fn"].log_prob(value))):
        match.refuse(name, "its prior must not depend on other sites")
    return prior


def _check_link(form: BeamForm, run: Run) -> None:
    """The sampler runs the link on one frame and fewer states than the cap."""
    weights, values = _chain(run)[1], run.values | {TEMPERATURE: torch.tensor(2.0)}
    remedy = "depend on the batch, the temperature or chance; wrap a summary of the training set in statistic()"
    probe = form.probe_batch(1)
    for name, theta, again in zip(NAMES, weights, chain_of(form.model, probe, values)[1], strict=True):
        if not same(theta, again):
            match.refuse(f"pi_{name}", f"the weights made from it must not {remedy}")
    for name in values.keys() & {*WEIGHTS, *OWN[:3]}:
        values[name] = torch.full((*values[name].shape[:-1], 2), 0.5, dtype=torch.float64)
        values[name] = values[name][..., :2, :] if name in ("pi_e", "own_e") else values[name]
    for name, theta in zip(NAMES, chain_of(form.model, probe, values)[1].at(0, 0), strict=True):
        if theta.shape != values[f"pi_{name}"][..., :-1].shape:
            match.refuse(f"pi_{name}", "the link must keep its shape, whatever the number of states")


def _check_finite(weights: Weights) -> None:
    for name, theta in zip(NAMES, weights, strict=True):
        if not theta.isfinite().all():
            match.refuse(f"pi_{name}", "the link made weights from it that are not finite")
