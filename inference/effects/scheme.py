"""Fit a sum of Gaussian effects: its coordinates, then its scales, its means, and its calibration."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gesturezoo.data.settings import UsageError, require_positive, require_whole
from gesturezoo.inference.base import NO_SAVES, Inference, Saves, State, nest
from gesturezoo.inference.effects import cells, coordinates, groups, held_out
from gesturezoo.inference.effects.cells import Cells
from gesturezoo.inference.effects.coordinates import Affine
from gesturezoo.inference.effects.familiarity import Reference
from gesturezoo.inference.effects.form import Form, refuse
from gesturezoo.inference.effects.posterior import Added, EffectsPosterior, Person, Settings
from gesturezoo.inference.effects.scales import fit_scales, mode
from gesturezoo.inference.exact.scheme import even_normals
from gesturezoo.inference.runtime.run import Run
from gesturezoo.models.batch import Examples, Model
from gesturezoo.models.tempered import Temper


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
        if self.draws % 2:
            raise UsageError(f"inference.draws must be even, since draws come in opposite pairs, not {self.draws}")
        for name in ("relevance", "penalty", "shrinkage", "evidence", "guessing", "hedge", "trust", "margin"):
            require_positive(f"inference.{name}", getattr(self, name))
        for name, size in {"labels_each": None, "heats": None, "cues": 5}.items():
            values = getattr(self, name)
            if not isinstance(values, list) or not values or len(values) != (size or len(values)):
                raise UsageError(f"inference.{name} must be a list of {size or 'some'} numbers, not {values!r}")
            for value in values:
                (require_whole if name == "labels_each" else require_positive)(f"each of inference.{name}", value)

    @torch.no_grad()
    def fit(self, model: Model, guide: Any, examples: Examples, saves: Saves = NO_SAVES) -> EffectsPosterior:
        rows, blind = groups.sample(examples, self.examples), groups.sessions_name_classes(examples)
        form, size = self._read(model, examples, len(rows)), self._components(len(rows))
        span = coordinates.Span(examples.x, rows, examples.y[rows], self.relevance, self.rank)
        few = replace(examples, x=examples.y).take(rows)
        z, y, group = span.z, few.y, groups.held_together(few, 2 * self.folds)
        cell = groups.codes(few.subject, few.session * (not blind), y)
        ridge = coordinates.Ridge(z, y, few.n_classes, self.penalty)
        # Holding out one of few examples takes away much of what the ridge knows of their class.
        scores = ridge.held_out(group).lerp(ridge.fitted, 1 / y.bincount()[y, None])
        units, turn = coordinates.score_units(scores, cell), coordinates.components(z, y, cell, size, self.shrinkage)
        few = replace(few, x=torch.cat([units(scores), turn(z)], 1))

        def without(inside: Tensor) -> Tensor:
            own = coordinates.components(z[inside], y[inside], cell[inside], size, self.shrinkage)
            return torch.cat([units(scores), own(z)], 1)

        scales = fit_scales(form, few, self.subjects, self.steps)
        run = form.run(scales)
        variances = form.variances(run)
        folds = list(held_out.folds(few, group, self.folds, variances, without))
        shared = cells.shared_means(held_out.cells_of(few), variances)
        normals = even_normals(self.draws, few.n_classes).to(variances.noise)
        every = torch.arange(len(y), device=y.device)
        seen = folds or [held_out.Fold(few, every, every, variances)]
        before = [fold.before() for fold in seen]
        after = [trial for fold in seen for trial in fold.after(self.labels_each, blind)]
        scales |= self._temper(form, before + after, normals, self.evidence * bool(folds))
        temper = form.temper(form.run(scales))
        late = torch.randperm(few.n_classes)[: 6 * (few.n_classes > 3)].tolist()
        unseen = {label: units(ridge.without((y == label).nonzero()[:, 0])) for label in late}
        ordinary = [held_out.ordinary(trials, temper.tails) for trials in (before, after)]
        reference = Reference.fit(
            ordinary, held_out.unknown(folds, unseen, temper.tails), self.cues, self.trust, self.margin
        )

        matrix = span.on_features(torch.cat([ridge.weights[:-1] @ units.matrix, turn.matrix], 1))
        projection = Affine(matrix, torch.cat([units(coordinates.INTERCEPT * ridge.weights[-1:])[0], turn.offset]))
        everyone = projection(examples.x)
        everyone[rows, : few.n_classes] = units(
            ridge.one_out().lerp(ridge.fitted, (cell.bincount()[cell, None] + 0.5) ** -0.5)
        )
        people = (
            Person(own, Cells(own.count[:0], own.total[:0]), own.count.sum(0))
            for own in held_out.cells_of(replace(examples, x=everyone))
        )
        pooling = map(normals.new_tensor, (self.heats, self.guessing, self.hedge))
        settings = Settings(form.concentrations, normals, *pooling, torch.tensor(blind))
        added = Added(shared.mean[:, :0], shared.mean[:, :0], y[:0])
        sites = nest("scale", scales) | nest("effect", form.effect_variances(run))
        fitted = EffectsPosterior(projection, variances, shared, temper, reference, settings, added, sites, (*people,))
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

    def _temper(self, form: Form, trials: list[held_out.Trial], normals: Tensor, evidence: float) -> State:
        names, (fit, y) = tuple(form.program.structure.held_out), held_out.fits(trials)
        weight = 1 / y.bincount()[y]
        weight *= min(evidence, len(y) / 2) / weight.sum()

        def likelihood(run: Run) -> Tensor:
            probs = fit.probs(Temper(*(value.float() for value in form.temper(run))), normals.float())
            return weight @ (probs.mean(0).gather(1, y[:, None])[:, 0] + 1e-5).log()

        return mode(form, names, likelihood, 8, dict.fromkeys(names, torch.tensor(0.2)))
