"""Every option and combination in conf/."""

import json
from itertools import cycle, product

import numpy as np
import pandas as pd
import pytest
from hydra import compose, initialize_config_module

from gesturezoo import Classifier
from gesturezoo.errors import UsageError
from gesturezoo.runs import options
from tests import toys, worn

TINY = {
    "hidden": [3],
    "states": 2,
    "max_states": 6,
    "initial_states": 2,
    "epochs": 2,
    "personalize_epochs": 2,
    "draws": 4,
    "chains": 2,
    "warmup": 3,
    "samples": 4,
    "max_depth": 2,
    "iterations": 3,
    "restarts": 1,
    "components": 3,
}
VECTORS = [name for name in options.names("features") if name != "frames"]
DATA = toys.gestures(each=3)


def tiny(group, name):
    settings = options.packaged(group, name).settings
    sizes = {"size": 8 if name == "resample" else 84} if "size" in settings and name in ("resample", "rocket") else {}
    sizes |= {"dense": 0, "probes": 2} if name == "laplace" else {}
    return {"name": name} | {key: value for key, value in TINY.items() if key in settings} | sizes


@pytest.mark.slow
def test_every_combination_is_accepted_or_refused_with_those_that_fit():
    accepted = set()
    groups = [group for group in options.GROUPS if group not in ("calibration", "sensor")]  # which go with anything
    others = cycle(product(options.names("calibration"), options.names("sensor")))
    for combination, (calibration, sensor) in zip(product(*map(options.names, groups)), others, strict=False):
        chosen = dict(zip(groups, combination, strict=True)) | {"calibration": calibration, "sensor": sensor}
        lists = (
            options.packaged("model", chosen["model"]).accepts
            | options.packaged("inference", chosen["inference"]).accepts
            | {"features": ["frames"] if "crf" in chosen["model"] else VECTORS}
        )
        if chosen["projection"] != "none" and chosen["features"] == "frames":
            lists["features"] = VECTORS
        wrong = [group for group in options.GROUPS if chosen[group] not in lists.get(group, [chosen[group]])]
        if wrong:
            with pytest.raises(UsageError, match="it accepts") as refusal:
                Classifier(**chosen).assemble()
            assert any(f"{group}={'|'.join(lists[group])}" in str(refusal.value) for group in wrong)
        else:
            Classifier(**chosen).assemble()
            accepted |= chosen.items()
    assert accepted == {(group, name) for group in options.GROUPS for name in options.names(group)}


@pytest.mark.parametrize("model", options.names("model"))
def test_hydra_and_python_agree_on_what_a_model_brings(model):
    with initialize_config_module("gesturezoo.conf", version_base="1.3"):
        config = compose("config", [f"model={model}", "data=file"])
    composed = options.resolve(**{group: config[group] for group in options.GROUPS})
    assert composed == options.resolve(model=model)


def test_the_bundled_recordings_are_an_imus_unless_told_otherwise():
    with initialize_config_module("gesturezoo.conf", version_base="1.3"):
        names = [compose("config", given).sensor.name for given in ([], ["sensor=any"], ["data=synthetic"])]
    assert names == ["imu", "any", "any"]


def runs():
    """Each model under each of its schemes, and each other guide and feature option once."""
    for model in options.names("model"):
        accepts = options.packaged("model", model).accepts
        for inference in accepts["inference"]:
            small = "resample" if inference == "nuts" and "crf" not in model else None
            yield {"model": model, "inference": inference, "features": small}
    for guide in options.packaged("inference", "svi").accepts["guide"][1:]:
        yield {"model": "hbnn", "features": "resample", "guide": guide}
    yield {"model": "hbmr", "features": "rocket"}
    for model, sensor in {"hcrf": "imu", "hbnn": "armband", "bnn": "landmarks"}.items():
        yield {"model": model, "sensor": sensor, "features": None if "crf" in model else "resample"}
    for model in ("hgauss", "hbnn", "ihcrf"):
        for calibration in options.names("calibration"):
            if calibration != options.resolve(model=model)["calibration"].name:
                yield {"model": model, "calibration": calibration, "features": None if "crf" in model else "resample"}


def test_the_runs_cover_every_option():
    used = {(group, option.name) for chosen in runs() for group, option in options.resolve(**chosen).items()}
    assert used == {(group, name) for group in options.GROUPS for name in options.names(group)}


@pytest.mark.filterwarnings("ignore::FutureWarning:arviz")
@pytest.mark.parametrize("chosen", list(runs()), ids=lambda chosen: "-".join(filter(None, chosen.values())))
@pytest.mark.slow
def test_each_option_runs_and_arviz_reads_its_posterior(chosen):
    settings = {group: tiny(group, option.name) for group, option in options.resolve(**chosen).items()}
    data = worn.movements(chosen["sensor"], each=2) if "sensor" in chosen else DATA
    classifier = Classifier(**settings).fit(data)
    if classifier.adapts_:
        classifier = classifier.personalize(data.sequences[:2], data.labels[:2], "new")
    probs = classifier.predict_proba([*data.sequences[:2], np.ones((1, len(data.channels)))], ["a", "new", None])
    np.testing.assert_allclose(probs.sum(1), 1)
    assert len(set(classifier.suggest(data.sequences, 3, "new"))) == 3
    draws = classifier.posterior(draws=4)
    dataset = pytest.importorskip("arviz").convert_to_dataset(draws)
    assert set(dataset.data_vars) == set(draws) and dataset.sizes["draw"] <= 4
    assert len({values.shape[:2] for values in draws.values()}) == 1 and all(
        np.isfinite(v).all() for v in draws.values()
    )


@pytest.mark.parametrize("model", options.names("model"))
@pytest.mark.slow
def test_each_model_can_be_checked(command, toy_file, model):
    run = command("task=check", f"model={model}", *toy_file)
    assert run.status == 0 and "Prior predictive" in run.out


JOSHI = ["model.hidden=[4]", "inference.epochs=2", "inference.personalize_epochs=1", "inference.draws=2"]
FIGURE_6 = (
    [*JOSHI, "protocol.fold=0", "protocol.labels_per_class=1"],
    "setting",
    {"none", "active", "random", "pooled"},
)
EXPERIMENTS = {
    "joshi_figure4": ([*JOSHI, "protocol.fold=0", "task.depths=[1,2]"], "guide", {"local_reparam", "sampled_joint"}),
    "joshi_figure5": ([*JOSHI, "protocol.fold=0"], "setting", {"HBMR", "HBNN", "NBMA", "WBMA", "pooled"}),
    "joshi_figure6": FIGURE_6,
    "joshi_figure6_full": FIGURE_6,
    "bousmalis": (
        ["task.initial_states=[1,5]", "task.finite_states=[2]", "inference.warmup=3"],
        "model",
        {"iHCRF", "HCRF"},
    ),
}


@pytest.mark.parametrize("experiment", [name for name in options.names("experiment") if name != "joshi"])
@pytest.mark.slow
def test_each_experiment_draws_its_figure(command, toy_file, experiment):
    overrides, column, values = EXPERIMENTS[experiment]
    run = command(f"experiment={experiment}", *toy_file, *overrides)
    assert run.status == 0 and (run.folder / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert set(pd.read_csv(run.folder / "scores.csv")[column]) == values
    assert json.loads((run.folder / "run.json").read_text())["status"] == "finished"
