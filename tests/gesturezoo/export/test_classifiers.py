import copy
import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pyro
import pyro.distributions as dist
import pytest
import torch
from sklearn.base import clone

from gesturezoo import Classifier, load
from gesturezoo.errors import DataError, UsageError
from gesturezoo.export import file
from gesturezoo.models.network import network
from gesturezoo.runs import options
from tests.toys import QUICK, further, gestures, quick

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
FIXTURES = ROOT / "tests" / "fixtures"
TRAIN, ANN, TEST = (
    gestures(["bernadette", "cyprian", "dimitri"]),
    gestures(["annabel"], swapped=["annabel"]),
    gestures("z", 3),
)
LENGTHS = [*TEST.sequences, *(TEST.sequences[0][:n] for n in (1, 2, 4)), np.concatenate(TEST.sequences * 4)]
SEQUENCES = [x.astype(np.float32) for x in LENGTHS]
BRIEF = QUICK["inference"] | {"epochs": 3, "personalize_epochs": 5}
OTHER_GUIDES = sorted({*options.names("guide")} - {"none", "auto_normal", "map"})
SMALL = {"name": "resample", "size": 16}


def answers(path, sequences=SEQUENCES):
    session = onnxruntime.InferenceSession(path)
    rows = [session.run(None, {"frames": np.asarray(x, np.float32)}) for x in sequences]
    return {
        output.name: np.array(own) for output, own in zip(session.get_outputs(), zip(*rows, strict=True), strict=True)
    }


def assert_exports(classifier, path, subject=None, session=None, within=0.01):
    classifier.export(path, subject, session)
    found, ours, whose = answers(path), classifier.without_input_checks(), (subject or "a stranger", session)
    np.testing.assert_allclose(found.pop("probabilities"), ours.predict_proba(SEQUENCES, *whose), atol=within)
    if classifier.generative_:
        np.testing.assert_allclose(found.pop("familiarity"), ours.familiarity(SEQUENCES, *whose), atol=within)
    assert not found


@cache
def small(model):
    return (quick(inference=BRIEF) if model == "hbnn" else Classifier(model, features=SMALL)).fit(TRAIN)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    """With every view, after labels, unlabelled sequences and a new class."""
    fitted = Classifier(features={"name": "views", "size": 1200}).fit(
        TRAIN.sequences, TRAIN.labels, TRAIN.subjects, rate=50
    )
    mine = fitted.personalize(ANN.sequences, [*ANN.labels[:6], *[None] * 12], "annabel", "tuesday")
    mine = mine.add_class([x[::-1] * 1.5 for x in ANN.sequences[1::6]], "zigzag ✓", "annabel", "tuesday")
    assert_exports(mine, path := tmp_path_factory.mktemp("default") / "model.onnx", "annabel", "tuesday", within=0.002)
    return path


def test_the_default_model_says_what_it_takes_and_gives(default):
    session = onnxruntime.InferenceSession(default)
    shapes = [(x.name, x.type, x.shape) for x in (*session.get_inputs(), *session.get_outputs())]
    single = "tensor(float)"
    assert shapes == [("frames", single, ["length", 2]), ("probabilities", single, [4]), ("familiarity", single, [])]
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata == {"classes": ["circle", "swipe", "wave", "zigzag ✓"], "channels": None, "rate": 50}


@pytest.mark.parametrize(
    ("model", "calibration"), [("hgauss", "none"), ("hridge", "stacking"), further("hbnn", "temperature")]
)
def test_a_file_has_the_calibration_that_was_chosen(model, calibration, path):
    classifier = clone(small(model)).set_params(calibration=calibration).fit(TRAIN)
    assert_exports(classifier, path, within=0.003)
    assert (
        np.abs(
            answers(path)["probabilities"] - small(model).without_input_checks().predict_proba(SEQUENCES, "new")
        ).max()
        > 0.01
    )


def test_a_file_has_only_standard_operators_and_no_float64(default):
    onnx.checker.check_model(model := onnx.load(default), full_check=True)
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {x.type.tensor_type.elem_type for x in graph.value_info} | {x.data_type for x in graph.initializer}
    assert onnx.TensorProto.FLOAT in types and onnx.TensorProto.DOUBLE not in types
    assert {node.domain for node in graph.node} == {""}


def test_a_file_names_nobody_and_nothing_of_this_machine(default):
    held = default.read_bytes()
    for text in ("annabel", "tuesday", *TRAIN.subjects, str(ROOT), sys.prefix, "site-packages", "torch", 'py", line'):
        assert text.encode() not in held


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_frame_that_is_no_number_gives_no_answer(default, value):
    frames = SEQUENCES[-1].copy()
    frames[7, 1] = value
    assert all(np.isnan(answer).all() for answer in answers(default, [frames]).values())


@pytest.mark.parametrize("model", [further("hgauss"), "hridge", further("hbnn")])
def test_a_file_is_the_same_whatever_other_people_the_model_holds(model, path):
    mine = small(model).personalize(ANN, ANN.labels, "annabel", "tuesday")
    assert_exports(mine, path, "annabel", "tuesday")
    hers = path.read_bytes()
    others = mine.personalize(TEST, TEST.labels, "z")
    (others if model == "hgauss" else others.forget("cyprian")).export(path, "annabel", "tuesday")
    assert path.read_bytes() == hers


def test_an_export_says_whose_templates_it_holds(path, caplog):
    """It is also the file of a training subject, in a session of theirs."""
    mine = small("hgauss").personalize(ANN, ANN.labels, "annabel").forget("bernadette")
    assert_exports(mine, path, "cyprian", "1", within=0.003)
    assert "of cyprian, dimitri." in caplog.text
    file.log_templates(mine.fitted_, mine.fitted_.who("annabel"))
    assert "of cyprian, dimitri, annabel." in caplog.text


@pytest.mark.parametrize(("model", "subject"), [("hgauss", None), ("hridge", "nobody")])
def test_a_new_person_is_a_fresh_subject(model, subject, path):
    assert_exports(small(model), path, subject, "1", within=0.003)


@pytest.mark.parametrize("guide", ["auto_normal", "map", *map(further, OTHER_GUIDES)])
def test_a_network_exports_under_every_guide(guide, path):
    assert_exports(quick(guide=guide, inference=BRIEF).fit(TRAIN), path, "cyprian")


@pytest.mark.parametrize(("model", "features"), [("hbmr", {"name": "rocket", "size": 168}), ("bnn", SMALL)])
def test_the_other_networks_export(model, features, path):
    assert_exports(quick(model=model, features=features, inference=BRIEF).fit(TRAIN), path)


def test_a_new_persons_network_takes_a_byte_for_each_weight_of_each_draw(path):
    assert_exports(quick(model={"name": "hbnn", "hidden": [200]}, inference=BRIEF | {"draws": 64}).fit(TRAIN), path)
    assert path.stat().st_size < 1.25 * 64 * (17 * 200 + 201 * 3)


@pytest.mark.parametrize("name", ["hridge", further("hbnn"), "hbmr-nuts"])
def test_a_version_1_file_exports(name, path):
    assert_exports(load(FIXTURES / f"model-v1-{name}.h5"), path, "new")


@pytest.mark.parametrize("name", ["hcrf", "ihcrf"])
def test_a_released_chain_model_exports(name, path):
    assert_exports(load(FIXTURES / f"model-v1-{name}.h5"), path, within=0.001)


def test_a_persons_ihcrf_exports_with_their_own_states_and_every_view(path):
    features = {"name": "frames", "frames": 8, "keep": 0.1, "lasting": 0.01, "steady": 0.01, "reach": 1}
    inference = {"name": "beam", "chains": 2, "warmup": 4, "samples": 2, "initial_states": 6}
    mine = Classifier("ihcrf", None, inference, features).fit(TRAIN).personalize(ANN, ANN.labels, "annabel")
    assert mine.fitted_.feature_state["stride"] == 2 and mine.diagnostics()["subject/own_states"][-1] > 0
    assert_exports(mine, path, "annabel", within=0.001)


@pytest.mark.parametrize("model", ["hgauss", further("hbnn")])
def test_a_file_has_the_class_rates(model, path):
    assert_exports(copy.copy(small(model)).set_params(class_rates={"wave": 0.9}), path, within=0.003)


def test_an_ensemble_exports_every_members_draws(path):
    assert_exports(quick(inference=BRIEF | {"chains": 2}).fit(TRAIN), path, "cyprian", within=0.003)


def edited(change):
    def model(batch):
        weight = pyro.sample(
            "weight", dist.Normal(0.0, 1.0).expand([batch.n_features + 1, batch.n_classes]).to_event(2)
        )
        logits = network(change(batch.x), {"weight": weight}) * pyro.param("heat", torch.tensor(1.5))
        with pyro.plate("examples", batch.n_examples, dim=-1):
            pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)

    return Classifier(model, features=SMALL, inference=BRIEF).fit(TRAIN)


def test_an_edit_is_in_the_file(path):
    layer = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.GELU(), torch.nn.Dropout(0.2))
    assert_exports(edited(lambda x: pyro.module("layer", layer)(x)), path)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda x: x if x.abs().max() < 1e3 else x.clamp(-1e3, 1e3), "it branches on"),
        (lambda x: torch.from_numpy(np.tanh(x.detach().numpy())), "numpy"),
        (lambda x: (x.double() + 1e9 - 1e9).float(), "probabilities would differ"),
    ],
)
def test_an_edit_that_a_file_cannot_follow_is_refused_and_the_old_file_stays(change, reason, path, capfd):
    path.write_bytes(b"earlier")
    with pytest.raises(UsageError, match=f"model=.* cannot be exported: .*{reason}"):
        edited(change).export(path)
    assert path.read_bytes() == b"earlier" and [*path.parent.iterdir()] == [path]
    assert not capfd.readouterr().err


def test_a_channel_that_float32_cannot_hold_is_named(path):
    fitted = Classifier("hridge", features=SMALL).fit(
        [x + np.array([0, 1e7]) for x in TRAIN.sequences], TRAIN.labels, TRAIN.subjects
    )
    with pytest.raises(UsageError, match=r"Channel 1 moves too little around 1e\+07 for float32"):
        fitted.export(path)


@pytest.mark.parametrize("name", ["model.h5", "model.onnx"])
def test_a_model_file_is_never_replaced(name, tmp_path):
    small("hridge").save(tmp_path / name)
    with pytest.raises(UsageError, match="not an exported model"):
        small("hridge").export(tmp_path / name)
    assert load(tmp_path / name).subjects_ == small("hridge").subjects_


def test_another_spelling_of_a_subject_is_not_taken_for_a_new_person(path):
    with pytest.raises(DataError, match="has the subject cyprian"):
        small("hridge").export(path, "Cyprian")


def test_without_the_extra_the_error_says_what_to_install(monkeypatch, command, tmp_path):
    small("hridge").save(tmp_path / "model.h5")
    for name in [name for name in sys.modules if name.startswith("gesturezoo.export")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(UsageError, match=r"needs onnxscript: pip install 'gesturezoo\[export\]'"):
        small("hridge").export(tmp_path / "model.onnx")
    assert "pip install 'gesturezoo[export]'" in command("task=export", "checkpoint=model.h5").message


def test_the_task_writes_a_subjects_file(command, tmp_path):
    small("hridge").save(tmp_path / "model.h5")
    run = command("task=export", "checkpoint=model.h5", "subject=cyprian")
    assert "for cyprian" in run.out and "model=hridge has no familiarity" in run.out
    ours = small("hridge").without_input_checks().predict_proba(SEQUENCES, "cyprian")
    np.testing.assert_allclose(answers(run.folder / "model.onnx")["probabilities"], ours, atol=1e-3)
    metadata = onnxruntime.InferenceSession(run.folder / "model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["channels"]) == ["x", "y"]
