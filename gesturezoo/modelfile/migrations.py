"""Bring the contents of an earlier model file up to the current version. `docs/model-files.md` lists the versions."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from gesturezoo.errors import DataError
from gesturezoo.inference.base import nest, part
from gesturezoo.inference.runtime.fingerprint import Fingerprint, fingerprint, require_unchanged, summary
from gesturezoo.inference.runtime.read import fixed_value
from gesturezoo.inference.runtime.run import Run
from gesturezoo.modelfile import container
from gesturezoo.modelfile.container import MODEL, SPOTTER, Contents
from gesturezoo.models.batch import Batch, Model
from gesturezoo.validation.expected import WINDOWS

_TEMPER = {
    "score_sharpness": "score_weight",
    "component_sharpness": "component_weight",
    "vote": "margin_weight",
    "odds_tails": "odds_df",
}


def _people(old: Contents) -> None:
    """Version 1 has no sessions, and no identifiers for arrays or owners for those of training."""
    header, arrays = old.header, old.arrays
    header["people"] = [{"name": name, "sessions": [""], "trained": {}, "given": []} for name in header.pop("subjects")]
    for own in header.pop("labelled"):
        for row, (y, identifier) in enumerate(zip(own["y"], own["ids"], strict=True)):
            x = arrays[f"given/{own['subject']}/{row}"] = arrays.pop(f"labelled/{own['subject']}/{row}")
            identifier = identifier or f"{hashlib.sha256(x.cpu().numpy().tobytes()).hexdigest()[:16]}_{row}"
            header["people"][own["subject"]]["given"].append([identifier, y, ""])
    header["unowned"] = header.pop("trained_ids")
    if "recogniser/kept" in arrays:
        arrays["recogniser/kept_from"] = (arrays["recogniser/kept"] @ arrays["recogniser/outputs"]).argmax(-1)


def _expected(old: Contents) -> None:
    """Nor has it a rate or units, and it knows a length only for windows."""
    header = old.header
    header["shapes"] = header.pop("probe")
    header["settings"]["layout"] = None
    header["expected"] = {name: header.pop(name) for name in ("n_channels", "channels")}
    header["expected"] |= {"rate": None, "longest": header.pop("window"), "leeway": WINDOWS}


def _channel_scales(old: Contents) -> None:
    """Its packaged features know each channel's level and spread. With a usual size of 0, no units are refused."""
    arrays, prefix = old.arrays, "features/channel_" if "features/channel_gain" in old.arrays else "features/"
    if old.header["options"]["features"]["own"] is None and f"{prefix}centre" in arrays:
        level, gain = (torch.atleast_2d(arrays[prefix + name]).mean(0) for name in ("centre", "gain"))
        arrays |= {"units/level": level, "units/movement": torch.where(gain > 0, 2 / gain, 0)}
        arrays |= {f"units/{name}": 0 * level for name in ("size", "largest", "liveliest", "roughest")}
        arrays |= {"units/smallest": level.new_zeros(()), "units/grounded": torch.tensor(False)}


def _stride(old: Contents) -> None:
    """Its `frames` features do not average frames down."""
    if "features/mean" in old.arrays and "features/gain" in old.arrays:
        old.arrays.setdefault("features/stride", torch.tensor(1))


def _fingerprint(old: Contents) -> None:
    """Its fingerprint is of another kind, which `upgrade_fingerprint` replaces. Its programs list no names."""
    old.header["shapes"]["version"] = 1
    old.arrays["posterior/names"] = torch.tensor(list(b"[]"), dtype=torch.uint8)


def upgrade_fingerprint(header: dict[str, Any], model: Model, subject: str | None) -> None:
    """The one step that needs the model function. Version 1 has parameters where they start, and no held-out site."""

    def densities(model: Model, batch: Batch) -> Fingerprint:
        sites = Run(model, batch, {}, sample=fixed_value).sites
        return {name: summary(site) for name, site in sites.items() if not site["infer"].get("held_out")}

    if header["shapes"].pop("version", None) == 1:
        require_unchanged(header["fingerprint"], fingerprint(model, header["shapes"], subject, densities))
        header["fingerprint"] = fingerprint(model, header["shapes"], subject)


def _diagonal(old: Contents) -> None:
    """Its Gaussian guides have no full covariance, and do not tie a subject's means to the shared ones."""
    if {"centred", "log_rate"} <= (settings := old.header["options"]["guide"]["settings"]).keys():
        settings |= {"dense": 0, "tied_rate": 0.0}


def _guide_seeds(old: Contents) -> None:
    """Its blocks of Pyro guides lack the seed that built them, which matters only to a flow's order of inputs."""
    for name in list(old.arrays):
        if block := re.match(r"(posterior/(shared|(trained|adapted)/\d+))/.+\.(shrink|held)$", name):
            old.arrays.setdefault(f"{block[1]}/seed", torch.tensor(0))
        if re.search(r"/param\.Auto(IAFNormal|NormalizingFlow)", name):
            raise DataError("this file lacks the random order of its guide's inputs; fit it again")


def _renamed(keys: dict[str, Any], pattern: str, new: str) -> None:
    """Substitute in every key that matches, keeping their order."""
    items = [(re.sub(pattern, new, key), value) for key, value in keys.items()]
    keys.clear()
    keys.update(items)


def _svi_words(old: Contents) -> None:
    """Version 2 has other names for some settings of SVI and its guides, and for two of a block's tensors."""
    inference, guide = (old.header["options"][group]["settings"] for group in ("inference", "guide"))
    _renamed(inference, r"^(adam|rmsprop)_memory$", r"\1_beta2")
    _renamed(guide, r"^tilt_rate$", "log_scale_rate")
    blocks = r"^(posterior/(?:shared|trained/[\d.]+|adapted/[\d.]+)/"
    _renamed(old.arrays, blocks + r")tilt$", r"\1log_scale")
    _renamed(old.arrays, blocks + r".+)\.shear$", r"\1.off_diagonal")


def _loose_scales(old: Contents) -> None:
    """In a dense block of version 2, γ is log-normal and the means do not follow it."""
    if "dense" in (guide := old.header["options"]["guide"]["settings"]):
        guide["loose_scales"] = False


def _shrinkage(old: Contents) -> None:
    """Version 3 has one setting for both, and a fixed shrinkage."""
    if (loose := (guide := old.header["options"]["guide"]["settings"]).pop("loose_scales", None)) is not None:
        guide |= {"shrinkage": 0.9 * loose, "skewed": loose}


def _pooled_ihcrf(old: Contents) -> None:
    """Its `ihcrf` is pooled and not smoothed. Its temperature, which the label depends on, is no site."""
    options = old.header["options"]
    if options["inference"]["name"] == "beam":
        options["inference"]["settings"].pop("state_cost", None)
    if options["model"]["name"] == "ihcrf" and options["model"]["own"] is None:
        options["model"]["settings"] |= {"pooled": True, "smoothing": 0.0}
        old.header["fingerprint"] |= {"temperature": [], "label": []}


def _class_rates(old: Contents) -> None:
    """Version 3 has the training labels only by subject, and version 1 not at all. Added classes have none."""
    labels = Counter(y for person in old.header["people"] for y in person["trained"].values())
    old.header["class_counts"] = [labels[y] for y in range(old.header["shapes"]["n_classes"])]
    old.header["settings"]["class_rates"] = None


def _few_people(old: Contents) -> None:
    """Version 4 does not squash its views, flatten probabilities, favour lone classes or doubt labels."""
    if "features/peaks" in old.arrays:
        zero = old.arrays["features/centre"].new_zeros(())
        old.arrays.update({"features/saturation": zero + 2.0**20, "features/squashed_centre": zero})
    if (calibration := old.header["options"]["calibration"])["name"] == "stacking":
        calibration["settings"] |= {"lone_class_offset": 0.0, "outlier_power": 0.0, "label_noise": 0.0}
    old.header["class_subjects"] = []
    for person in old.header["people"]:
        person["doubted"] = []


def _sensor(old: Contents) -> None:
    """Version 5 has no sensor, and so no placements and no model of invariants."""
    old.header["options"]["sensor"] = {"name": "any", "settings": {}, "own": None}
    old.header.update(invariant=None, invariant_share=0.0)
    old.header["expected"]["has_points"] = False
    for person in old.header["people"]:
        person["placements"] = []


def _low_rank(old: Contents) -> None:
    """Version 6 has a dense covariance of the shared class means, in which an added class has its variance alone."""
    for name in [name for name in old.arrays if re.fullmatch("(invariant/)?posterior/shared/covariance", name)]:
        dense, added = old.arrays.pop(name), len(old.arrays[name.replace("shared/covariance", "added/teacher")])
        eye = torch.eye(dense.shape[-1]).to(dense)
        diagonal = dense.diagonal(dim1=1, dim2=2) * (torch.arange(len(eye), device=eye.device) >= len(eye) - added)
        parts = {"diagonal": diagonal, "left": eye.expand_as(dense).clone(), "right": dense - diagonal.diag_embed()}
        old.arrays.update(nest(name, parts))


def _stages(old: Contents) -> None:
    """Version 2 has no projection, calibration or order of classes, and `exact` has a setting for older models."""
    header = old.header
    for group in ("projection", "calibration"):
        header["options"][group] = {"name": "none", "settings": {}, "own": None}
    header["settings"]["classes"] = None
    header["shapes"] |= {"class_names": [], "n_scores": 0}
    if header["options"]["inference"]["name"] == "exact":
        header["options"]["inference"]["settings"].pop("sharpness", None)
    _renamed(old.arrays, r"^recogniser/", "subject_network/")
    if "posterior/coordinates/matrix" in old.arrays:
        _default_settings(old)
        _default_arrays(old)


def _default_settings(old: Contents) -> None:
    """Its `effects` has the projection's and the calibration's settings, and its `hgauss` has the latter's sites."""
    options, shapes = old.header["options"], old.header["shapes"]
    inference = options["inference"]["settings"]

    def moved(*same: str, **renamed: str) -> dict[str, Any]:
        names = dict(zip(same, same, strict=True)) | renamed
        return {new: inference.pop(name) for name, new in names.items() if name in inference}

    projection = moved("examples", "rank", "relevance", "penalty", "components", "shrinkage")
    calibration = moved("folds", "labels_each", "evidence", retreat="fallback_gain", guessing="unlabelled_weight")
    calibration |= moved(cues="cue_weights", trust="cue_evidence", margin="density_margin")
    calibration["df"] = float(old.arrays["posterior/temper/tails"])
    inference |= moved(heats="annealing", hedge="discount")
    options["projection"] |= {"name": "ridge_pca", "settings": projection}
    options["calibration"] |= {"name": "stacking", "settings": calibration}
    options["model"]["settings"].pop("tails", None)
    shapes["n_scores"] = min(shapes["n_classes"], shapes["n_features"])
    for site in (*_TEMPER, "tails"):
        old.header["fingerprint"].pop(site, None)
        old.arrays.pop(f"posterior/sites/scale/{site}", None)


def _default_arrays(old: Contents) -> None:
    """Its posterior holds both stages. A training subject's examples stay in the shared means, as they did then."""
    arrays = old.arrays
    for pattern, new in {
        "coordinates/": "projection/",
        "temper/tails": "familiarity/df",
        **{f"temper/{name}": f"calibration/{new}" for name, new in _TEMPER.items()},
        "reference/levels": "familiarity/quantiles",
        "reference/unsettled": "familiarity/epistemic",
        "reference/": "familiarity/",
        "settings/blind": "posterior/constants/sessions_name_classes",
        "settings/(?=concentrations|normals)": "posterior/constants/",
    }.items():
        _renamed(arrays, f"^posterior/{pattern}", new)
    arrays["projection/n_scores"] = torch.tensor(old.header["shapes"]["n_classes"])
    arrays |= {f"posterior/pooled/{name}": arrays[f"posterior/trained/{name}"][:0] for name in ("count", "total")}
    arrays["posterior/pooled/sessions"] = 0 * arrays["posterior/trained/sessions"]
    for name in [name for name in arrays if name.startswith("given/")]:
        arrays[name] = arrays[name] @ arrays["projection/matrix"] + arrays["projection/offset"]


def _spotter_words(old: Contents) -> None:
    """Version 1 of a spotter's file calls the proposal network a scout, and the operating point a promise.

    Its minutes may count spliced frames, and it has no count of events, so the operating point states no evidence.
    """
    header = old.header
    header["proposers"], header["operating_point"] = header.pop("scouts"), header.pop("promise")
    del header["operating_point"]["minutes"]
    _renamed(header["settings"], r"^scout_share$", "proposal_weight")
    _renamed(old.arrays, r"^scout/", "proposer/")


def _history(old: Contents) -> None:
    """Version 2 has no history. One revision, named alike at every reading, stands for all its personal changes."""
    digest = hashlib.sha256(json.dumps(old.header["people"]).encode()).hexdigest()[:16]
    old.header["history"] = [f"personalize {digest}"] if any(person["given"] for person in old.header["people"]) else []


def _shapelets(old: Contents) -> None:
    """Version 2 has other names for the shapelets of `views`."""
    _renamed(old.arrays, r"^(features/.*)shapes/index$", r"\1shapelets/index")
    _renamed(old.arrays, r"^(features/.*)shapes/fragments$", r"\1shapelets/shapelets")


def _units(old: Contents) -> None:
    """Version 2 has other names for the bounds on units, and does not say how many subjects they were learned from."""
    old.header["expected"] |= {"n_subjects": old.header["n_trained"], "personal_sizes": {}}
    bounds = {"largest": "size", "liveliest": "movement", "roughest": "roughness"}
    for name, statistic in bounds.items():
        _renamed(old.arrays, f"^units/{name}$", f"units/high_{statistic}")
    _renamed(old.arrays, "^units/smallest$", "units/low_size")
    _renamed(old.arrays, "^units/grounded$", "units/has_offset")


def _training_events(old: Contents) -> None:
    """A spotter of version 1 has its training recordings' identifiers, without their subjects and events."""
    old.header["trained"] = {"": dict.fromkeys(old.header["trained"])}


def _proposal_axes(old: Contents) -> None:
    """Up to version 2 of a spotter's file, a proposal network reads the channels themselves, however many."""
    for name in [name for name in old.arrays if re.fullmatch(r"(proposer|own/\d+)/centre", name)]:
        old.arrays[name.replace("centre", "axes")] = torch.ones_like(old.arrays[name]).diag()


# The steps from each version to the next. Each changes the header and the arrays in place.
# From version 6 on, a header's "invariant" is a whole model of its own, which a step must upgrade too.
Steps = dict[int, list[Callable[[Contents], None]]]
STEPS: Steps = {
    1: [_people, _expected, _channel_scales, _stride, _diagonal, _guide_seeds, _fingerprint],
    2: [_stages, _svi_words, _loose_scales, _history, _shapelets, _units],
    3: [_shrinkage, _pooled_ihcrf, _class_rates],
    4: [_few_people],
    5: [_sensor],
    6: [_low_rank],
}
SPOTTER_STEPS: Steps = {1: [_spotter_words, _training_events], 2: [_proposal_axes]}
VERSION, SPOTTER_VERSION = max(STEPS) + 1, max(SPOTTER_STEPS) + 1


def _upgraded(contents: Contents, steps: Steps) -> Contents:
    for version in range(contents.version, max(steps) + 1):
        for step in steps[version]:
            step(contents)
    return contents._replace(version=max(steps) + 1)


def read(path: str | Path, kind: str, device: torch.device) -> Contents:
    """A classifier's or a spotter's file of any released version, in today's form."""
    with container.parsing(path):
        if kind == MODEL:  # version 1 may have only HDF5's own checksums
            return _upgraded(container.read(path, MODEL, VERSION, device, signed_since=2), STEPS)
        _, header, arrays = _upgraded(container.read(path, SPOTTER, SPOTTER_VERSION, device), SPOTTER_STEPS)
        inner = _upgraded(Contents(**header["classifier"], arrays=part(arrays, "classifier")), STEPS)
        header["classifier"] = {"version": inner.version, "header": inner.header}
        own = {name: x for name, x in arrays.items() if not name.startswith("classifier/")}
        return Contents(SPOTTER_VERSION, header, own | nest("classifier", inner.arrays))
