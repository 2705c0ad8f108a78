"""A fitted classifier as the contents of a model file, and back."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch

from gesturezoo.classifier.deferred import Deferred
from gesturezoo.classifier.fitted import Fitted
from gesturezoo.classifier.people import Given, Person
from gesturezoo.classifier.sensing import Beliefs, FittedSensor
from gesturezoo.errors import UsageError
from gesturezoo.inference.base import State, nest, part, split
from gesturezoo.inference.calibration.familiarity import Familiarity
from gesturezoo.inference.calibration.templates import Templates
from gesturezoo.inference.driver import stacked, unstacked
from gesturezoo.inference.placement.posterior import Belief
from gesturezoo.inference.runtime.fingerprint import fingerprint, require_unchanged
from gesturezoo.inference.subject_network import SubjectNetwork
from gesturezoo.modelfile import container, migrations, probe
from gesturezoo.modelfile.container import Contents
from gesturezoo.models.batch import UNLABELLED, WithClasses
from gesturezoo.runs import options
from gesturezoo.runs.isolation import isolated
from gesturezoo.runs.options import Option
from gesturezoo.validation.expected import Expected
from gesturezoo.validation.names import key
from gesturezoo.validation.units import Units

# The fields of Fitted that JSON holds as they are.
PLAIN = (
    "classes",
    "class_counts",
    "class_subjects",
    "n_trained",
    "shapes",
    "fingerprint",
    "history",
    "invariant_share",
)
SETTINGS = ("seed", "averaging", "layout", "classes", "class_rates")  # of the classifier


def _storable(value: Any) -> bool:
    try:
        json.dumps(value)
    except TypeError:
        return False
    return True


def _describe(option: Option) -> dict[str, Any]:
    settings = {key: value for key, value in option.settings.items() if _storable(value)}
    whole = option.is_packaged and len(settings) == len(option.settings)
    return {"name": option.name, "settings": settings, "own": None if whole else option.label}


def packed(fitted: Fitted, settings: dict[str, Any]) -> Contents:
    arrays = nest("features", fitted.feature_state) | nest("posterior", fitted.posterior.state())
    arrays |= nest("projection", fitted.projection_state) | nest("calibration", fitted.calibration_state)
    if fitted.familiarity is not None:
        arrays |= nest("familiarity", fitted.familiarity._asdict())
    if fitted.templates is not None:
        arrays |= nest("templates", fitted.templates._asdict())
    arrays |= nest("signals", fitted.signals) | nest("probe", probe.made(fitted)) | fitted.sensing.packed()
    invariant = fitted.invariant and packed(fitted.invariant, settings)
    arrays |= nest("invariant", invariant.arrays) if invariant else {}
    if fitted.subject_network is not None:
        arrays |= nest("subject_network", vars(fitted.subject_network()))
    if (units := fitted.expected.units) is not None:
        arrays |= nest("units", {name: torch.from_numpy(value) for name, value in units._asdict().items()})
    people = []
    for index, person in enumerate(fitted.people):
        arrays |= {f"given/{index}/{row}": one.x for row, one in enumerate(person.given.values())}
        arrays |= nest(f"measures/{index}", stacked([person.given[name].measures for name in person.labels()]))
        if invariant:
            arrays |= {f"frames/{index}/{row}": x for row, x in enumerate(person.frames())}
            arrays |= nest(f"placements/{index}", _packed_beliefs([*person.placements.values()]))
        given = [[name, one.y, one.session] for name, one in person.given.items()]
        stored = {field.name: getattr(person, field.name) for field in fields(person)}
        people.append(stored | {"given": given, "placements": [*person.placements]})
    header = {name: getattr(fitted, name) for name in PLAIN} | {
        "people": people,
        "invariant": invariant and invariant.header,
        "unowned": sorted(fitted.unowned),
        "expected": {name: value for name, value in vars(fitted.expected).items() if name != "units"},
        "settings": settings,
        "options": {group: _describe(option) for group, option in fitted.options.items()},
    }
    return Contents(migrations.VERSION, header, arrays)


def _packed_beliefs(sessions: list[Beliefs]) -> State:
    each = [{f"{d}/{name}": x for d, one in enumerate(own) for name, x in one._asdict().items()} for own in sessions]
    return stacked(each)


def _unpacked_beliefs(state: State) -> list[Beliefs]:
    return [tuple(Belief(**part(own, str(d))) for d in range(len(own) // 2)) for own in unstacked(state)]


def _option(path: str | Path, group: str, saved: dict[str, Any], given: Any) -> Option:
    """The file only ever picks among the packaged options by name; anything else comes from the caller."""
    if saved["own"] is None:
        if given is not None:
            raise UsageError(f"{path} has its own {group}, {saved['name']}, so it cannot be given another")
        settings = {key: value for key, value in saved["settings"].items() if key not in options.RESERVED}
        return options.from_mapping(group, {"name": saved["name"], **settings})
    if given is None:
        raise UsageError(
            f"{path} was fitted with your own {group}, {saved['own']}, and a model file holds no code. Pass it again: "
            f"gesturezoo.load(path, {group}=...), or name its YAML file with {group}= and --config-dir"
        )
    option = options.choose(group, given, {})
    # A model may have been renamed, since its fingerprint is checked.
    if group != "model" and option.label.rpartition(".")[2] != saved["own"].rpartition(".")[2]:
        raise UsageError(f"{path} was fitted with the {group} {saved['own']}, not {option.label}")
    return replace(option, settings=option.settings | saved["settings"])


def unpacked(
    path: str | Path, contents: Contents, own: dict[str, Any], device: torch.device
) -> tuple[Fitted, dict[str, Any]]:
    """The fitted state and the classifier's settings. `own` has the caller's objects, by group."""
    _, header, arrays = contents
    with container.parsing(path):
        chosen = {group: _option(path, group, header["options"][group], own.get(group)) for group in options.GROUPS}
        fitted = _restore(header, arrays, chosen, device)
        if inner := header["invariant"]:
            others = {group: given for group, given in own.items() if group != "sensor"}
            invariant, _ = unpacked(path, Contents(contents.version, inner, part(arrays, "invariant")), others, device)
            fitted = replace(fitted, invariant=invariant)
        if saved := part(arrays, "probe"):
            probe.verify(str(path), fitted, saved)
        return fitted, {name: header["settings"][name] for name in SETTINGS}


def _people(described: list[dict[str, Any]], arrays: State) -> list[Person]:
    all_measures, all_placements, people = split(part(arrays, "measures")), split(part(arrays, "placements")), []
    for index, person in enumerate(described):
        labelled = [name for name, y, _ in person["given"] if y != UNLABELLED]
        measures = dict(zip(labelled, unstacked(all_measures.get(str(index), {})), strict=False))
        given = {}
        for row, (name, y, session) in enumerate(person["given"]):
            x, frames = arrays[f"given/{index}/{row}"], arrays.get(f"frames/{index}/{row}")
            given[name] = Given(x, y, session, measures.get(name, {}), frames)
        beliefs = _unpacked_beliefs(all_placements.get(str(index), {}))
        placements = dict(zip(person["placements"], beliefs, strict=True))
        sessions, doubted = tuple(person["sessions"]), tuple(person["doubted"])
        people.append(Person(person["name"], sessions, person["trained"], given, doubted, placements))
    return people


def _restore(header: dict[str, Any], arrays: State, chosen: dict[str, Option], device: torch.device) -> Fitted:
    options.check_device(chosen, device.type)
    parts = {group: option.build() for group, option in chosen.items()}
    projection_state, familiarity = part(arrays, "projection"), part(arrays, "familiarity")
    model = WithClasses.of(parts["model"], header["classes"], parts["projection"].n_scores(projection_state))
    with isolated(0, "load", device):
        first = key(header["people"][0]["name"])
        migrations.upgrade_fingerprint(header, parts["model"], first)
        require_unchanged(header["fingerprint"], fingerprint(parts["model"], header["shapes"], first))
        posterior = parts["inference"].restore(model, parts["guide"], part(arrays, "posterior"))
    units = {name: value.cpu().numpy() for name, value in part(arrays, "units").items()}
    channels = header["expected"]["channels"]
    unstored = {"channels": channels and tuple(channels), "units": Units(**units) if units else None}
    return Fitted(
        **{name: header[name] for name in PLAIN},
        options=chosen,
        device=device,
        people=_people(header["people"], arrays),
        unowned=frozenset(header["unowned"]),
        expected=Expected(**header["expected"] | unstored),
        model=model,
        features=parts["features"],
        feature_state=part(arrays, "features"),
        projection=parts["projection"],
        projection_state=projection_state,
        posterior=posterior,
        calibration=parts["calibration"],
        calibration_state=part(arrays, "calibration"),
        familiarity=Familiarity(**familiarity) if familiarity else None,
        signals=part(arrays, "signals"),
        sensing=FittedSensor.unpacked(parts["sensor"], arrays, device),
        templates=Templates(**templates) if (templates := part(arrays, "templates")) else None,
        subject_network=Deferred.of(SubjectNetwork(**part(arrays, "subject_network"))) if posterior.adapts else None,
    )
