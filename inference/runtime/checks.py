"""Refuse, before a fit, a model that would be fitted or would predict wrongly without any error.

Schemes give a model all subjects at once, a minibatch or one example, and number the subjects as they please. So the
model is run on a small probe batch, and then with one thing changed that the last example's terms must not depend on.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from gesturezoo.data.seeding import seeded
from gesturezoo.inference.runtime.read import STRAY, Reading, fixed_noise, fixed_value, is_flat, probing
from gesturezoo.inference.runtime.run import PER_EXAMPLE, Run, is_factor, is_scaled, level
from gesturezoo.models.batch import EXAMPLES, LABEL, SUBJECTS, Batch, Examples, Model, Ragged
from gesturezoo.models.errors import ModelError
from gesturezoo.models.structure import Structure, unwrap

Terms = dict[str, Tensor]
FRAMES = 32  # of a sequence in the probe batch, at most
BATCHED = (
    "depends on the other examples of its batch, so an answer would depend on its neighbours; "
    "wrap a summary of the training set in statistic()"
)
NUMBERED = "depends on how subjects or sessions are numbered, which differs for new ones; look them up by batch.names"


def check_sites(reading: Reading) -> None:
    structure, sites = reading.structure, reading.run.sites
    for name, site in sites.items():
        prior = unwrap(site["fn"])
        if STRAY in reading.parents[name]:
            raise ModelError(
                f"site {name!r} depends on a torch module's weight that would not be trained; register the module "
                "with pyro.module before it is used, or freeze it with requires_grad_(False)"
            )
        if isinstance(prior, dist.Unit) and not reading.parents[name]:
            raise ModelError(f"site {name!r} is a factor without a gradient, so it would be ignored")
        if structure.factors.get(name, 0) > structure.depth:
            raise ModelError(f"site {name!r} is in a plate that has no latent site; move it out of that plate")
        if name in structure.sites and level(site):
            if is_scaled(site):
                raise ModelError(f"site {name!r} is latent and scaled, which no fresh subject's would be")
            if is_flat(prior) and not any(name in reading.parents[factor] for factor in structure.factors):
                raise ModelError(f"site {name!r} has a flat prior, so a fresh subject needs a pyro.factor on it")
    if structure.reads_names and not structure.depth:
        raise ModelError(f"site {LABEL!r} depends on batch.names, but without a site in {SUBJECTS!r} all are pooled")
    for name in structure.statistics * structure.reads_names:
        raise ModelError(f"statistic {name!r} pools all subjects, so its model cannot read batch.names")


@torch.no_grad()
def check_batching(model: Model, structure: Structure, examples: Examples, constants: Mapping[str, Tensor]) -> str:
    """Refuse a model whose answers depend on the batch. Returns the first site that its own noise moves, if any."""
    probe = _probe_batch(examples, structure.depth)
    # Away from where they start, since a parameter at zero would hide what it multiplies.
    values = {name: _moved(*param[:2]) for name, param in structure.params.items()} | dict(constants)

    def terms(batch: Batch, given: Mapping[str, Tensor], seed: int = 0) -> tuple[Run, Terms]:
        with seeded(seed, probe.mask.device), pyro.validation_enabled(False):
            run = Run(model, batch, given, sample=fixed_value, param=_unexpected)
            return run, _last_terms(run)

    with probing():
        _check_shapes(_run_among_others(model, probe, values, constants), structure)
        values = terms(probe, values)[0].values
        expected = terms(probe, values)[1]
        random = _difference(expected, terms(probe, values, seed=1)[1], 0.0)
        for batch, given, tolerance, fault in _changes(probe, values, structure, same_shape=bool(random)):
            found = terms(batch, given)[1]
            wanted = expected if batch.y is not None else {LABEL: expected[LABEL][: batch.n_classes]}
            if name := _difference(wanted, found if batch.y is not None else {LABEL: found[LABEL]}, tolerance):
                suspects = ", ".join(map(repr, structure.params)) * (fault is NUMBERED)
                advice = f". A pyro.param ({suspects}) is shared; give a subject's own a prior" * bool(suspects)
                raise ModelError(f"site {name!r} {fault}{advice}")
    return random


@torch.no_grad()
def is_generative(model: Model, blank: Batch, values: Mapping[str, Tensor]) -> bool:
    """Whether another site's density depends on the label, as where the model observes x given y."""
    terms = []
    for label in (0, blank.n_classes - 1):
        with seeded(0, blank.mask.device), pyro.validation_enabled(False):
            given = {**values, LABEL: torch.full_like(blank.mask, label, dtype=torch.long)}
            run = Run(model, replace(blank, y=None), given, sample=fixed_value)
            terms.append(_last_terms(run))
        if name := _difference(terms[0], terms[-1], 1e-5):
            if level(run.sites[name]) != PER_EXAMPLE:
                raise ModelError(f"site {name!r} depends on the label, so it must be inside the plate {EXAMPLES!r}")
            return True
    return False


def _probe_batch(examples: Examples, depth: int) -> Batch:
    """Three real examples each of two subjects in two sessions, or of one where the model has no such plate."""
    people = 2 if depth else 1
    rows = torch.linspace(0, len(examples.y) - 1, 3 * people, device=examples.y.device).long().view(people, 3)
    x = examples.x[rows]
    x = replace(x, lengths=x.lengths.clamp(max=FRAMES)).compact() if isinstance(x, Ragged) else x
    y = torch.arange(3 * people, device=rows.device).view_as(rows) % examples.n_classes
    names = tuple(examples.names[g] if examples.names else None for g in examples.subject[rows[:, -1]].tolist())
    session = torch.tensor([0, 0, depth // 2], device=rows.device).expand_as(rows)
    subjects = torch.arange(people, device=rows.device)
    return Batch(x, y, rows >= 0, subjects, people, examples.n_classes, names, session, 1 + depth // 2)


def _run_among_others(model: Model, probe: Batch, values: Terms, constants: Mapping[str, Tensor]) -> Run:
    """The first run with more subjects than the plate is given, where an edit that assumed one of them breaks."""
    more = replace(probe, n_subjects=2 * len(probe.subjects) - 1)

    def first(msg: Any) -> Tensor:
        value = msg["fn"](*msg["args"], **msg["kwargs"])
        if msg["name"] not in values or value.shape != values[msg["name"]].shape:
            _unexpected(msg)
        return values[msg["name"]]

    def sample(msg: Any) -> Tensor:
        sites.append(msg["name"])
        return fixed_value(msg)

    sites = [LABEL]
    try:
        return Run(model, more, constants, sample=sample, param=first)
    except (RuntimeError, IndexError) as error:
        raise ModelError(
            f"after site {sites[-1]!r} the model fails on a batch of {len(probe.subjects)} of "
            f"{more.n_subjects} subjects with 3 examples each; their plate needs subsample=batch.subjects. {error}"
        ) from error


def _check_shapes(run: Run, structure: Structure) -> None:
    for name, site in structure.sites.items():
        shape = list(site.shape)
        if site.subject_dim is not None:
            shape[site.subject_dim] = len(run.batch.subjects)
            shape[site.subject_dim + 1] *= run.batch.n_sessions if site.level == 2 else 1
        if name not in run.sites or list(run.sites[name]["value"].shape) != shape:
            raise ModelError(
                f"site {name!r} changes its name or shape with the batch; a subject's sites go in "
                f"pyro.plate({SUBJECTS!r}, batch.n_subjects, subsample=batch.subjects, dim=-2)"
            )
    for name, site in run.sites.items():
        shape, sizes = site["fn"].batch_shape, {frame.dim: frame.size for frame in site["cond_indep_stack"]}
        wrong = [dim for dim in (-1, -2) if len(shape) >= -dim and shape[dim] != sizes.get(dim, 1)]
        if wrong and level(site) and (not site["is_observed"] or is_factor(site)):
            raise ModelError(f"site {name!r} has the batch shape {list(shape)}, unlike its plates; use .to_event()")


def _changes(probe: Batch, values: Terms, structure: Structure, same_shape: bool) -> Iterator[Any]:
    """Each changed batch, with the values for it, how far rounding may then move a term, and what more would mean."""
    assert probe.y is not None
    x, others = probe.x, torch.arange(probe.mask.numel(), device=probe.y.device).view_as(probe.y) < probe.y.numel() - 1
    moved: Any
    if isinstance(x, Ragged):
        last = torch.arange(len(x.frames), device=x.device)[:, None] >= x.starts[-1, -1]
        moved, alone = replace(x, frames=x.frames.where(last, 3 * x.frames + 1)), x[-1:, -1:].compact()
    else:
        moved, alone = torch.where(others[..., None], 3 * x + 1, x), x[-1:, -1:]
    yield replace(probe, x=moved, y=(probe.y + others) % probe.n_classes), values, 1e-5, BATCHED
    yield replace(probe, y=None), values, 1e-5, "gives class probabilities that depend on batch.y"
    if structure.depth:
        yield replace(probe, subjects=probe.subjects.flip(0), n_subjects=3), values, 1e-5, NUMBERED
    if not same_shape:
        own = dict(values)
        for site in structure.sites.values():
            if site.subject_dim is not None:
                own[site.name] = own[site.name].narrow(site.subject_dim, -1, 1).narrow(site.subject_dim + 1, -1, 1)
        one = replace(Batch.of_one(alone[0], probe.y[-1, -1:], probe.n_classes), names=probe.names[-1:])
        yield one, own, 1e-3, BATCHED + ", and do not use its size"


def _last_terms(run: Run) -> Terms:
    """Each site's terms for the last example, its session and its subject. The label's begin with its logits."""
    terms = {}
    for name, site in run.sites.items():
        if name != LABEL and (is_factor(site) or not site["is_observed"]):
            term = run.log_density(name)
            terms[name] = (torch.atleast_2d(term)[..., -1, -1] if level(site) else term).flatten()
    logits = run.batch.class_logits(run.label["fn"])[-1, -1]
    return terms | {LABEL: torch.cat([logits, run.log_density(LABEL)[-1, -1:][: run.batch.y is not None]])}


def _difference(expected: Terms, found: Terms, tolerance: float) -> str:
    for name in expected | found:
        if name not in expected or name not in found or expected[name].shape != found[name].shape:
            return name
        size = float(expected[name].nan_to_num(0, 0, 0).abs().max())
        if not torch.allclose(expected[name], found[name], rtol=0, atol=tolerance * (1 + size), equal_nan=True):
            return name
    return ""


def _moved(value: Tensor, constraint: Any) -> Tensor:
    transform = torch.distributions.transform_to(constraint)
    return transform(transform.inv(value) + 0.1 * fixed_noise(value.shape).to(value))


def _unexpected(msg: Any) -> None:
    raise ModelError(
        f"parameter {msg['name']!r} changes its name or shape with the batch. A pyro.param is shared by all subjects; "
        f"give a subject's own a prior, with pyro.sample in the plate {SUBJECTS!r}"
    )
