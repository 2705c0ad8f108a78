"""Fit a sum of Gaussian effects: its coordinates, then its scales, its means, and its calibration."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import torch

from gesturezoo.data.settings import UsageError, require_positive, require_whole
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, Inference, State, nest
from gesturezoo.inference.effects import cells, groups, held_out
from gesturezoo.inference.effects.coordinates import Coordinates
from gesturezoo.inference.effects.familiarity import Reference
from gesturezoo.inference.effects.form import Form, refuse
from gesturezoo.inference.effects.posterior import Added, EffectsPosterior, Person, Settings
from gesturezoo.inference.effects.ridge import Span
from gesturezoo.inference.effects.scales import fit_scales, fit_temper
from gesturezoo.inference.exact.scheme import even_normals, require_pairs
from gesturezoo.models.batch import Examples, Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Effects(Inference):
    examples: int
    rank: int
    relevance: float
    penalty: float
    components: int
    shrinkage: float
    subjects: int
    steps: int
    folds: int
    labels_each: list[int]
    evidence: float
    retreat: float
    heats: list[float]
    guessing: float
    hedge: float
    cues: list[float]
    trust: float
    margin: float
    draws: int

    def __post_init__(self) -> None:
        least = {"examples": 100, "rank": 2, "components": 1, "subjects": 1, "steps": 1, "folds": 2, "draws": 2}
        for name in least:
            require_whole(f"inference.{name}", getattr(self, name), least[name])
        require_pairs(self.draws)
        for name in (
            "relevance",
            "penalty",
            "shrinkage",
            "evidence",
            "retreat",
            "guessing",
            "hedge",
            "trust",
            "margin",
        ):
            require_positive(f"inference.{name}", getattr(self, name))
        for name, size in {"labels_each": None, "heats": None, "cues": 5}.items():
            values = getattr(self, name)
            if not isinstance(values, list) or not values or len(values) != (size or len(values)):
                raise UsageError(f"inference.{name} must be a list of {size or 'some'} numbers, not {values!r}")
            for value in values:
                (require_whole if name == "labels_each" else require_positive)(f"each of inference.{name}", value)

    @torch.no_grad()
    def fit(
        self, model: Model, guide: Any, examples: Examples, checkpointer: Checkpointer = NO_CHECKPOINTS
    ) -> EffectsPosterior:
        rows, blind = groups.sample(examples, self.examples), groups.sessions_name_classes(examples)
        form, size = self._read(model, examples, len(rows)), self._components(len(rows))
        few = replace(examples, x=examples.y).take(rows)
        group, cell = (
            groups.held_together(few, 2 * self.folds),
            groups.codes(few.subject, few.session * (not blind), few.y),
        )
        span = Span(examples.x, rows, few.y, self.relevance, self.rank)
        found = Coordinates(span, few, group, cell, self.penalty, size, self.shrinkage)
        few, projection = replace(few, x=found.values), found.of_features()

        scales = fit_scales(form, few, self.subjects, self.steps)
        run = form.run(scales)
        variances = form.variances(run)
        normals = even_normals(self.draws, few.n_classes).to(variances.noise)
        folds = list(held_out.folds(few, group, self.folds, variances, found.learned_from))
        every = torch.arange(len(rows), device=rows.device)
        seen = folds or [held_out.Fold(few, every, every, variances)]
        before = [fold.before() for fold in seen]
        after = [trial for fold in seen for trial in fold.after(self.labels_each, blind)]
        evidence = self.evidence * bool(folds)
        chosen, trust = fit_temper(form, *held_out.fits(before + after), normals, evidence, self.retreat)
        temper = form.temper(form.run(scales := scales | chosen)).times(trust)
        if trust < 1:
            log.warning("Held-out recordings were hard to tell apart, so the odds are flattened %g times", 1 / trust)
        unseen = {label: found.unseen_scores(label) for label in held_out.unknown_classes(few.n_classes)}
        ordinary = [held_out.ordinary(trials, temper.tails) for trials in (before, after)]
        unknown = held_out.unknown(folds, unseen, temper.tails)

        everyone = projection(examples.x)
        everyone[rows, : few.n_classes] = found.own_scores()
        shared = cells.shared_means(held_out.cells_of(few), variances)
        pooling = map(normals.new_tensor, (self.heats, self.guessing, self.hedge))
        fitted = EffectsPosterior(
            projection,
            variances,
            shared,
            temper,
            Reference.fit(ordinary, unknown, self.cues, self.trust, self.margin),
            Settings(form.concentrations, normals, *pooling, torch.tensor(blind)),  # type: ignore[call-arg]
            Added(shared.mean[:, :0], shared.mean[:, :0], rows[:0]),
            nest("scale", scales) | nest("effect", form.effect_variances(run)),
            tuple(map(Person.of, held_out.cells_of(replace(examples, x=everyone)))),
        )
        # As a model file gives it back, so that sums come out the same.
        return EffectsPosterior.restore({key: value.contiguous() for key, value in fitted.state().items()})

    def restore(self, model: Model, guide: Any, state: State) -> EffectsPosterior:
        return EffectsPosterior.restore(state)

    def check(self, model: Model, guide: Any, examples: Examples) -> list[str]:
        form = self._read(model, examples, min(len(examples.y), self.examples))
        structure = form.program.structure
        summed = [name for name in structure.sites if name not in (*form.effects, *form.scales)]
        return [
            *(f"{name}: its posterior mode, with the effects integrated out" for name in form.scales),
            *(f"{name}: chosen on held-out training subjects" for name in structure.held_out),
            *(f"{name}: Gaussian, updated in closed form" for name in form.effects),
            *(f"{name}: summed out, where examples have no labels" for name in summed),
            f"{form.observed}: {examples.n_classes} scores of a ridge and "
            f"{form.batch.n_features - examples.n_classes} components of the features",
        ]

    def _components(self, n_examples: int) -> int:
        return max(1, min(self.components, self.rank, n_examples // 2))

    def _read(self, model: Model, examples: Examples, n_examples: int) -> Form:
        few = replace(examples, x=examples.y).take(torch.linspace(0, len(examples.y) - 1, 8).long())
        x = torch.randn(8, examples.n_classes + self._components(n_examples)).to(examples.y.device)
        form = Form.of(model, replace(few, x=x))
        for name in form.program.structure.statistics:
            refuse(name, "it is a statistic, and the coordinates are already centred and scaled")
        return form
