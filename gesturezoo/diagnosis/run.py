"""A diagnosis: every fit that it takes, and what they show."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.base import clone
from tqdm import tqdm

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.classifier.inference_data import arviz
from gesturezoo.classifier.people import Person
from gesturezoo.data.recordings import Recordings, without_copied_subjects
from gesturezoo.data.settings import Fraction, Incompatible, Settings, Whole
from gesturezoo.diagnosis import advice, checks, simulation
from gesturezoo.diagnosis.advice import REFERENCE
from gesturezoo.diagnosis.candidates import candidates, smaller_version, variant
from gesturezoo.diagnosis.fit import CandidateFit
from gesturezoo.errors import ModelError, UsageError
from gesturezoo.evaluation.known_subjects import KnownSubjects
from gesturezoo.inference.nuts.scheme import TooLarge
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.batch import Examples
from gesturezoo.runs import options
from gesturezoo.runs.isolation import isolated

PRIOR_DRAWS = 50  # of the labels, for the prior predictive check


@dataclass(frozen=True)
class DiagnosisSettings(Settings):
    """Those of `conf/task/diagnose.yaml`."""

    group = "task"

    guides: list[Any]
    schemes: list[Any]
    simulations: Whole
    draws: Annotated[int, Field(ge=40)]  # Pareto k needs a tail
    share: Fraction
    nuts: dict[str, Any] | None
    progress: bool


@dataclass
class Diagnosis:
    fits: dict[str, CandidateFit] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was left out, and why
    table: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row for each guide or scheme, the best first
    by_quantity: pd.DataFrame = field(default_factory=pd.DataFrame)  # and for each of its sites
    prior_check: pd.DataFrame = field(default_factory=pd.DataFrame)
    posterior_check: pd.DataFrame = field(default_factory=pd.DataFrame)  # this and the next are of the best
    differences: pd.DataFrame = field(default_factory=pd.DataFrame)

    def sentences(self) -> list[str]:
        """Which to use, and why."""
        return [*advice.sentences(self.table, self.by_quantity), *self.notes]


@contextmanager
def _quiet() -> Iterator[None]:
    """Dozens of fits would each log what the table says once."""
    loggers = [logging.getLogger(f"gesturezoo.{name}") for name in ("inference", "classifier")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _reference(classifier: Classifier, settings: DiagnosisSettings, train: Recordings) -> tuple[Classifier | None, str]:
    """NUTS, or why there is none. A classifier that has NUTS itself keeps its own settings."""
    if settings.nuts is None:
        return None, "Nothing was compared with NUTS, since task.nuts is null."
    own = classifier.assemble().chosen["inference"].name == "nuts"
    nuts = {"name": "nuts"} if own else {"name": "nuts", "progress": settings.progress} | settings.nuts
    reference = variant(classifier, nuts, "none", settings.draws)
    try:
        reference.assemble().check(train)
    except TooLarge as error:
        offer = smaller_version(reference, train)
        advice = f"For a smaller version that it takes, add {offer}" if offer else "Raise task.nuts.max_values."
        return None, f"The model is too large for NUTS, with {error.size:,} values, so there is no reference. {advice}"
    except (ModelError, Incompatible) as error:
        return None, f"There is no reference: {error}."
    return reference, ""


def _calibration_ranks(fit: CandidateFit, program: Program, sets: list[simulation.Simulated], bar: tqdm) -> None:
    chosen = fit.fitted.assemble().chosen
    fewer = variant(fit.fitted, chosen["inference"].given(), chosen["guide"].given(), simulation.DRAWS)
    _, parts, device, seed, _ = fewer.assemble()
    inference, found = parts["inference"], []
    for index, simulated in enumerate(sets):
        with isolated(seed, f"simulation {index}", device):
            posterior = inference.fit(program.model, parts["guide"], simulated.examples)
            found.append(simulation.ranks(program, simulated, posterior))
        bar.update()
    for name in found[0] if found else ():
        fit.ranks[name] = np.concatenate([ranks[name] for ranks in found if name in ranks])


def _simulated(program: Program, examples: Examples, n: int, notes: list[str]) -> list[simulation.Simulated]:
    try:
        return [simulation.simulate(program, examples) for _ in range(n)]
    except ModelError as error:
        notes.append(f"Nothing was simulated from the prior: {error}.")
        return []


def _tabulate(found: Diagnosis, test: Recordings) -> None:
    reference, fits = found.fits.get(REFERENCE), found.fits.items()
    each = [fit.by_quantity(reference).assign(inference=name) for name, fit in fits]
    found.by_quantity = pd.concat(each, ignore_index=True)[["inference", *each[0].columns[:-1]]]
    columns = ["inference", "converged", "total_variation", "nll", "ece", "f1", "elbo", "elbo_error", "pareto_k"]
    rows = [{"inference": name} | fit.figures(test, reference) for name, fit in fits]
    table = pd.DataFrame(rows, columns=[*columns, "kl_weight", "divergences", "seconds"])
    worst = {"mean_error": "max", "r_hat": "max", "ess": "min"}
    table = table.join(found.by_quantity.groupby("inference").agg(worst), "inference")
    found.table = advice.ranked(table, found.by_quantity)


def _without_sensor(
    classifier: Classifier, train: Recordings, test: Recordings
) -> tuple[Classifier, Recordings, Recordings]:
    """The sensor's stage is done once, since a model of invariants would blur what the schemes differ in."""
    pipeline = classifier.assemble()
    known = pipeline.sensed_recordings(train)
    sensing, people = known.sensing, {str(person.name): person for person in known.people}
    whose = zip(test.subjects, test.sessions, strict=True)
    beliefs = [people.get(who, Person(who)).beliefs(when, sensing) for who, when in whose]
    matrices = ([belief.matrix for belief in own] for own in beliefs)
    later = sensing.undo_each(sensing.normalised(pipeline.read(test)), matrices)
    channels = tuple(map(str, range(later.arrays[0].shape[1]))) if sensing.normalises else train.channels
    train, test = (
        replace(x, sequences=own.arrays, channels=channels) for x, own in ((train, known.sequences), (test, later))
    )
    return clone(classifier).set_params(sensor="any"), train, test


def diagnose(classifier: Classifier, recordings: Recordings, **changes: Any) -> Diagnosis:
    """Compare a classifier's inference with other `guides` and `schemes`, and with NUTS.

    The keywords are the settings of `conf/task/diagnose.yaml`. A guide may also be a function of your own.
    """
    defaults, pipeline, _ = options.packaged("task", "diagnose").settings, classifier.assemble(), arviz()
    for key in changes.keys() - defaults.keys():
        raise UsageError(f"diagnose takes {', '.join(defaults)}, not {key}")
    settings, found = DiagnosisSettings(**defaults | changes), Diagnosis()
    protocol = KnownSubjects("random", 1, 0, settings.share, unknown=False)
    train, test = protocol.divide(without_copied_subjects(recordings), pipeline.seed, 0)
    test = test.take(np.isin(test.labels, train.labels))
    classifier, train, test = _without_sensor(classifier, train, test)
    pipeline = classifier.assemble()
    others, skipped = candidates(classifier, settings.guides, settings.schemes, settings.draws)
    with _quiet():
        reference, note = _reference(classifier, settings, train)
        found.notes += [note] if note else []
        with isolated(pipeline.seed, "fit", pipeline.device):
            *_, model, examples = pipeline.prepare_recordings(train)
            program = Program.of(model, examples)
            sets = _simulated(program, examples, max(PRIOR_DRAWS, settings.simulations), found.notes)
        calibrating = sets[: settings.simulations]
        total = len(others) * (1 + len(calibrating)) + (reference is not None)
        with tqdm(total=total, unit="fit", disable=not settings.progress, leave=False) as bar:
            for name, other in (others | ({REFERENCE: reference} if reference else {})).items():
                bar.set_description(name)
                try:
                    fit = CandidateFit.of(other, train, test, examples, settings.draws)
                    bar.update()
                    _calibration_ranks(fit, program, [] if other is reference else calibrating, bar)
                    found.fits[name] = fit
                except ModelError as error:
                    skipped[name] = str(error)
    found.notes += [f"{name} was skipped: {reason}." for name, reason in skipped.items()]
    if not found.fits:
        raise ModelError(" ".join(["No inference could fit this model.", *found.notes]))
    _tabulate(found, test)
    best = found.fits[found.table["inference"][0]].fitted
    if sets:
        found.prior_check = checks.prior_check(examples, [simulated.examples for simulated in sets])
    found.posterior_check = checks.posterior_check(best, test, settings.draws)
    found.differences = checks.differences(best, test)
    return found
