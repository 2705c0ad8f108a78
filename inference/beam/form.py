"""Read a model function for the beam sampler: its priors, features and link, or the site that cannot be honoured."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gesturezoo.inference.beam.concentration import Hyperprior, within_limits
from gesturezoo.inference.beam.hdp import Hyperpriors
from gesturezoo.inference.beam.sweep import Processes
from gesturezoo.inference.runtime.matching import Matcher, same, simplex_probes
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.runtime.run import NO_CHAIN, Run, chain_arguments, chain_of, is_scaled
from gesturezoo.models.batch import LABEL, Batch, Examples, Model, Ragged
from gesturezoo.models.chain import CHAIN, Weights
from gesturezoo.models.errors import ModelError
from gesturezoo.models.sticks import TINY

NAMES = Processes._fields
CONCENTRATIONS = [f"{kind}_{name}" for name in NAMES for kind in ("gamma", "alpha")]
WEIGHTS = [f"{kind}_{name}" for name in NAMES for kind in ("beta", "pi")]
TEMPERATURE = "temperature"

match = Matcher("beam", instead=None)


@dataclass(frozen=True)
class BeamForm:
    model: Model
    f: Ragged  # the training features, as the model passes them to the chain
    cap: int
    priors: list[Hyperpriors]
    start: dict[str, float]  # the concentrations, drawn from their priors
    statistics: dict[str, Tensor]
    probe: Batch  # one frame, on which to run the model for the sake of its link

    def link(self, processes: Processes) -> Weights:
        values = {**self.statistics, **site_values(processes), TEMPERATURE: torch.ones(())}
        weights = chain_of(self.model, self.probe, values)[1]
        _check_finite(weights)
        return Weights(*(theta.double() for theta in weights))


def site_values(processes: Processes) -> dict[str, Tensor]:
    values = {}
    for name, process in zip(NAMES, processes, strict=True):
        values[f"gamma_{name}"] = torch.tensor(process.gamma, dtype=torch.float64)
        values[f"alpha_{name}"] = torch.tensor(process.alpha, dtype=torch.float64)
        values[f"beta_{name}"] = torch.from_numpy(np.maximum(np.exp(process.log_beta), TINY))
        values[f"pi_{name}"] = torch.from_numpy(np.maximum(np.exp(process.log_pi), TINY))
    return values


def _concentration(site: Any) -> Tensor | None:
    """A value for a concentration, checked before the model builds a distribution on it."""
    name, prior = site["name"], site["fn"]
    if name not in CONCENTRATIONS:
        return None
    if prior.shape() != () or prior.support.is_discrete or not getattr(prior.support, "lower_bound", -1) >= 0:
        match.refuse(name, "its prior must be continuous, over one positive number; to fix it, pass obs=")
    return torch.tensor(within_limits(float(prior.sample())))


def _temperature(msg: Any) -> Tensor:
    if msg["name"] != TEMPERATURE:
        match.refuse(msg["name"], "it learns no parameter but the temperature; make this one a constant")
    return 0.1 + torch.rand(())


def _log_z(msg: Any) -> Tensor:
    f, weights = chain_arguments(msg)
    return torch.logspace(0, 3, len(weights.y), dtype=torch.float64) * torch.randn(*f.lengths.shape, len(weights.y))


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
    form = BeamForm(
        model,
        f,
        cap=sites["beta_e"]["value"].shape[-1] - 1,
        priors=[Hyperpriors(*(_prior(sites[s], others[s]) for s in (f"gamma_{n}", f"alpha_{n}"))) for n in NAMES],
        start={name: float(sites[name]["value"]) for name in CONCENTRATIONS},
        statistics=Program.of(model, examples).require(match, params=True, subjects=False).constants,
        probe=Batch.of_one(Ragged.of([batch.x[0, :1].packed()[:1]]), None, batch.n_classes),
    )
    _check_link(form, first)
    return form


def _run(model: Model, batch: Batch) -> Run:
    """Draws from the prior, but makes up log Z and the temperature, to see what the model does with them."""
    run = Run(model, batch, {}, sample=_concentration, param=_temperature, chain=_log_z)
    sites = run.sites
    for name in sites:
        if name not in (*CONCENTRATIONS, *WEIGHTS, LABEL):
            match.refuse(name, "it updates only the three Dirichlet processes and their concentrations")
    for name in (*CONCENTRATIONS, *WEIGHTS, LABEL):
        if name not in sites:
            match.refuse(name, "the model has no such site; it needs those of models/ihcrf.py")
        if is_scaled(sites[name]) or not (sites[name]["mask"] is None or torch.as_tensor(sites[name]["mask"]).all()):
            match.refuse(name, "it must not be scaled or masked")
    states = sites["beta_e"]["value"].shape[-1] - 1
    rows = (_chain(run)[0].shape[-1],), (batch.n_classes,), (batch.n_classes, states + 1)
    for name, shape in zip(NAMES, rows, strict=True):
        _check_process(sites, name, (*shape, states + 1))
    _check_label(run, batch)
    return run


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
    if pi["is_observed"] or not same(match.dirichlet(pi), (alpha["value"] * beta["value"]).expand(shape)):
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
    for name, theta, again in zip(NAMES, weights, chain_of(form.model, form.probe, values)[1], strict=True):
        if not same(theta, again):
            match.refuse(f"pi_{name}", f"the weights made from it must not {remedy}")
    for name in WEIGHTS:
        values[name] = torch.full((*values[name].shape[:-1], 2), 0.5, dtype=torch.float64)
    values["pi_e"] = values["pi_e"][:, :2]
    for name, theta in zip(NAMES, chain_of(form.model, form.probe, values)[1], strict=True):
        if theta.shape != values[f"pi_{name}"][..., :-1].shape:
            match.refuse(f"pi_{name}", "the link must keep its shape, whatever the number of states")


def _check_finite(weights: Weights) -> None:
    for name, theta in zip(NAMES, weights, strict=True):
        if not theta.isfinite().all():
            match.refuse(f"pi_{name}", "the link made weights from it that are not finite")
