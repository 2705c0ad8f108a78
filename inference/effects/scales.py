"""The posterior mode of the sites that the Gaussian algebra takes as given."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.distributions import biject_to

from gesturezoo.guides.families import typical
from gesturezoo.inference.base import State
from gesturezoo.inference.effects import cells, groups, held_out
from gesturezoo.inference.effects.cells import Cells
from gesturezoo.inference.effects.density import Fit
from gesturezoo.inference.effects.form import Form
from gesturezoo.inference.runtime.run import Run
from gesturezoo.models.batch import Examples
from gesturezoo.models.tempered import Temper

MOST_VALUES = 2**22  # in all subjects' covariances together, while the scales are fitted
FEWEST_SCORED = 30  # examples that a retreat must gain as much as, so that one or two errors do not cause it
MOST_SCORED = 4000  # held-out predictions that the temper is fitted to
MOST_SESSIONS = 12  # of one subject, likewise


def mode(form: Form, names: tuple[str, ...], likelihood: Callable[[Run], Tensor], steps: int, pace: State) -> State:
    """The values of these sites with the highest posterior density of their logarithms, by L-BFGS.

    `pace` is how far each logarithm is expected to be uncertain, which puts them all on one footing.
    """
    first = form.run({}, lambda msg: typical(msg["fn"]))
    if not names:
        return {}
    maps = {name: biject_to(first.sites[name]["fn"].support) for name in names}
    starts = {name: maps[name].inv(first.values[name]) for name in names}
    moves = {name: torch.zeros_like(start, requires_grad=True) for name, start in starts.items()}
    optimizer = torch.optim.LBFGS(moves.values(), max_iter=steps, max_eval=steps, line_search_fn="strong_wolfe")

    def free(name: str) -> Tensor:
        return starts[name] + 10 * torch.tanh(moves[name] * pace.get(name, 1.0) / 10)

    def loss() -> Tensor:
        optimizer.zero_grad()
        run = form.run({name: maps[name](free(name)) for name in names})
        stretch = sum(maps[name].log_abs_det_jacobian(free(name), run.values[name]).sum() for name in names)
        total = -(likelihood(run) + stretch + sum(run.log_density(name).sum() for name in names))
        total.backward()
        return total.detach()

    optimizer.step(loss)
    return {name: maps[name](free(name)).detach() for name in names}


def fit_scales(form: Form, examples: Examples, subjects: int, steps: int) -> State:
    """From at most that many `subjects`, with all effects integrated out."""
    most = min(subjects, max(2, MOST_VALUES // (examples.x.shape[1] * examples.n_classes**2)))
    rows = torch.arange(len(examples.y), device=examples.y.device)
    session = groups.codes(examples.subject, examples.session)
    first = torch.zeros_like(session).index_copy_(0, session, examples.subject)[: int(session.max()) + 1]
    examples = replace(examples, session=groups.places(first)[session])
    few = examples.take(held_out.of_some_subjects(examples.subject, rows[examples.session < MOST_SESSIONS], most))
    people = [own.grown(int(few.session.max()) + 1, few.n_classes) for own in held_out.cells_of(few)]
    stacked = Cells(*map(torch.stack, zip(*people, strict=True)))
    squares = torch.zeros_like(stacked.total[0, 0]).double().index_add_(0, few.y, few.x.double().square())

    def likelihood(run: Run) -> Tensor:
        return cells.log_likelihood(stacked, squares, form.variances(run))

    return mode(form, form.scales, likelihood, steps, _pace(form, stacked.count.double()))


def fit_temper(
    form: Form, fit: Fit, y: Tensor, normals: Tensor, evidence: float, retreat: float
) -> tuple[State, float]:
    """The held-out sites, from how examples of the classes `y` fit, which all together count as at most `evidence`.

    Their priors suit recordings that can be told apart. So a factor on the temper comes too: the likeliest of 1/2 to
    1/64 if it gains `retreat` nats an example, and otherwise 1.
    """
    rows = groups.evenly(y, MOST_SCORED)
    fit, y = Fit(fit.distance[rows], fit.volume[rows], fit.unsettled[rows], fit.lead[rows], fit.size), y[rows]
    names, weight = tuple(form.program.structure.held_out), 1 / y.bincount()[y]
    weight *= min(evidence, len(y) / 2) / weight.sum()  # most are scored twice

    def likelihood(run: Run, trust: float = 1.0) -> Tensor:
        probs = fit.probs(Temper(*(value.float() for value in form.temper(run))).times(trust), normals.float())
        return weight @ (probs.mean(0).gather(1, y[:, None])[:, 0] + 1e-5).log()

    sites = mode(form, names, likelihood, 6, dict.fromkeys(names, torch.tensor(0.2)))
    run = form.run(sites)
    gains = {0.5**k: float(likelihood(run, 0.5**k) - likelihood(run)) for k in range(1, 7)}
    trust = max(gains, key=gains.__getitem__)
    return sites, trust if gains[trust] > retreat * max(float(weight.sum()), FEWEST_SCORED) else 1.0


def _pace(form: Form, count: Tensor) -> State:
    """For each scale, about the standard error of its logarithm: one over the root of how many values it governs."""
    run = form.run({})
    values = {name: run.values[name].clone().requires_grad_() for name in form.scales}
    with torch.enable_grad():
        common, own, noise = form.variances(form.run(values))
        sessions, each = (count.sum(2) > 0).sum(), count.sign().sum((0, 1))
        governed = (count.sum((0, 1)) @ noise.log()).sum() + (own[0] + 1e-9).log().sum()
        governed += sessions * (common[1:].sum(0) + 1e-9).log().sum() + (each @ (own[1:].sum(0) + 1e-9).log()).sum()
        slopes = torch.autograd.grad(governed, list(values.values()), materialize_grads=True) if values else ()
    return {
        name: ((slope * values[name]).abs().detach() + 4).rsqrt() for name, slope in zip(values, slopes, strict=True)
    }
