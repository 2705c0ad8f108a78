"""Fit a sum of Gaussian random effects: first its scales, then its class means."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import torch
from pydantic import Field

from gesturezoo.data.settings import Count, Positive
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, Posterior, State, nest
from gesturezoo.inference.effects.algebra import ClassMeans, Statistics, Variances, shared_means
from gesturezoo.inference.effects.form import Form, match
from gesturezoo.inference.effects.posterior import AddedClasses, Constants, EffectsPosterior, Subject
from gesturezoo.inference.effects.scales import fit_scales
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.terms import Pairs, antithetic_normals
from gesturezoo.models.batch import LABEL, Examples, Model


@dataclass(frozen=True)
class Effects(Inference):
    subjects: Count
    steps: Count
    draws: Pairs
    annealing: Annotated[list[Positive], Field(min_length=1)]
    discount: Positive

    refits = None
    remedy = "raise inference.steps"

    @torch.no_grad()
    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> EffectsPosterior:
        form, y, groups = _form(model, examples), examples.y.cpu().numpy(), examples.groups()
        concentrations = form.shares().concentrations
        distinct = examples.take(torch.as_tensor(groups.distinct(y)))
        scales, converged = fit_scales(form, distinct, self.subjects, self.steps)
        run = form.run(scales)
        variances = form.variances(run)
        shared, subjects = _conditioned(examples, variances)
        normals = antithetic_normals(self.draws, examples.n_classes).to(variances.noise)
        fitted = EffectsPosterior(
            model,
            self.annealing,
            self.discount,
            variances,
            shared,
            AddedClasses(shared.mean[:, :0], shared.mean[:, :0], examples.y[:0]),
            Constants(concentrations, normals, torch.tensor(groups.sessions_name_classes(y))),
            nest("scale", scales)
            | nest("effect", form.effect_variances(run))
            | {"health/converged": torch.tensor(converged)},
            subjects,
        )
        # As a model file gives it back, so that sums come out the same.
        return self.restore(model, guide, {key: value.contiguous() for key, value in fitted.state().items()})

    def refit(self, fitted: Any, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer) -> Posterior:
        """At the same scales."""
        shared, subjects = _conditioned(examples, fitted.variances)
        return replace(fitted, shared=shared, subjects=subjects)

    def restore(self, model: Model, guide: Any, state: State) -> EffectsPosterior:
        return EffectsPosterior.restore(model, self.annealing, self.discount, state)

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        form = _form(model, examples)
        shares = form.shares()
        return [
            *(f"{name}: its posterior mode, with the effects integrated out" for name in form.scales),
            *(f"{name}: Gaussian, updated in closed form" for name in form.effects),
            *(f"{name}: summed over quantiles of its prior" for name in shares.grid),
            *(f"{name}: Dirichlet, updated in closed form" for name in [shares.site] if name),
        ]


def _form(model: Model, examples: Examples) -> Form:
    program = Program.of(model, examples).require(match, generative=True)
    for name in (*program.structure.statistics, *program.structure.held_out):
        match.refuse(name, "it is settled outside the posterior, and this scheme settles nothing but scales")
    if program.structure.reads_names:
        match.refuse(LABEL, "the model reads batch.names, and this scheme treats all subjects alike")
    form = Form.of(program)
    form.verify()
    return form


def _conditioned(examples: Examples, variances: Variances) -> tuple[ClassMeans, tuple[Subject, ...]]:
    """The shared means and each subject's statistics. Exact copies count once in the shared means."""
    distinct = torch.as_tensor(examples.groups().distinct(examples.y.cpu().numpy()))
    columns = {name: getattr(examples, name)[distinct] for name in ("x", "y", "subject", "session")}
    pooled = Statistics.by_subject(replace(examples, **columns))
    trained = Statistics.by_subject(examples if examples.own_x is None else replace(examples, x=examples.own_x))
    subjects = (
        Subject(theirs, own, Statistics(own.count[:0], own.total[:0]), own.count.sum(0))
        for theirs, own in zip(pooled, trained, strict=True)
    )
    return shared_means(pooled, variances), tuple(subjects)
