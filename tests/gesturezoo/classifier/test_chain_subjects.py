"""Chain models with a subject plate: the iHCRF under each scheme, and an edited finite one."""

import numpy as np
import pytest

from gesturezoo import Classifier, load
from gesturezoo.data.synthetic import two_hmms
from gesturezoo.errors import ModelError, UsageError
from gesturezoo.models import hcrf
from tests import toys
from tests.toys import further

BEAM = {"name": "beam", "initial_states": 10, "chains": 2, "warmup": 8, "samples": 2, "progress": False}
TRAIN, TEST = two_hmms(120, 20, 3, seed=1), two_hmms(200, 20, 1, seed=2)


def far(recordings):
    """A person who makes one class far from everyone else's frames, and the other as usual."""
    pairs = zip(recordings.sequences, recordings.labels, strict=True)
    return [x[::-1] + np.array([9.0, 0.0]) if label == "forward" else x for x, label in pairs]


@pytest.fixture(scope="module")
def fitted():
    return Classifier("ihcrf", inference=BEAM).fit(TRAIN)


@pytest.fixture(scope="module")
def mine(fitted):
    return fitted.personalize(far(TEST)[:6], TEST.labels[:6], "new")


@pytest.mark.slow
def test_a_movement_that_nobody_else_makes_gets_states_of_its_own(fitted, mine):
    assert mine.score(far(TEST), TEST.labels, "new") > 0.95 > 0.8 > fitted.score(far(TEST), TEST.labels, "new")
    *others, own = mine.diagnostics()["subject/own_states"]
    assert own >= 1 and not any(others)


@pytest.mark.slow
def test_nobody_elses_posterior_changes_and_a_person_can_be_forgotten(fitted, mine, tmp_path):
    mine.save(tmp_path / "model.h5")
    loaded, x = load(tmp_path / "model.h5"), TEST.sequences[:8]
    for subject in ("s1", "s3", "stranger"):
        for other in (loaded, loaded.forget("new"), loaded.forget("s2")):
            np.testing.assert_array_equal(other.predict_proba(x, subject), fitted.predict_proba(x, subject))
    np.testing.assert_array_equal(loaded.forget("s2").predict_proba(x, "new"), mine.predict_proba(x, "new"))
    assert loaded.forget("new").fitted_.posterior.state().keys() == fitted.fitted_.posterior.state().keys()


def test_an_unknown_subject_gets_the_average_and_suggestions_go_by_bald(fitted):
    x = TEST.sequences[:20]
    each = [fitted.predict_proba(x, subject) for subject in fitted.subjects_]
    averaging = Classifier(averaging="nbma")._with(fitted.fitted_)
    np.testing.assert_allclose(averaging.predict_proba(x), np.mean(each, 0), atol=1e-6)
    assert fitted.rule_ == "BALD" and fitted.suggest(x, 1, "new") == fitted.uncertainty(x, "new").epistemic.argmax()


def test_labels_of_one_class_leave_the_rates_of_unvisited_states_alone(fitted):
    one = far(TEST)[TEST.labels.tolist().index("forward")]
    draws = fitted.personalize([one], ["forward"], "new").posterior(1)
    shared, own, means = draws["pi_x"][0, 0], draws["own_x"][0, 0, -1], draws["own_means"][0, 0, -1]
    states = slice(int(draws["states"][0, 0]))
    theirs = fitted.fitted_.posterior.means[:-1, None].numpy() * shared[:-1, states] / shared[-1, states]
    unvisited = np.isclose(
        own[-1, states] / shared[-1, states], (own[-1, states] / shared[-1, states]).min(), rtol=1e-4
    )
    rates = means[:, None] * own[:-1, states] / own[-1, states]
    np.testing.assert_allclose(rates[:, unvisited], theirs[:, unvisited], rtol=1e-3, atol=1e-6)


def test_the_pooled_model_has_no_subjects():
    pooled = Classifier({"name": "ihcrf", "pooled": True}, inference=BEAM | {"chains": 1, "warmup": 1}).fit(TRAIN)
    with pytest.raises(UsageError, match="no subject plate"):
        pooled.personalize(TEST.sequences[:2], TEST.labels[:2], "new")


@pytest.mark.slow
@pytest.mark.parametrize(
    "inference, guide",
    [
        ({"name": "svi", "epochs": 10, "personalize_epochs": 3, "draws": 16}, "local_reparam"),
        further({"name": "svi", "epochs": 10, "personalize_epochs": 3, "draws": 16}, "low_rank"),
        ({"name": "nuts", "chains": 1, "warmup": 10, "samples": 8, "max_depth": 3}, None),
    ],
    ids=["svi", "low_rank", "nuts"],
)
def test_a_few_steps_from_the_beams_states_classify_well(inference, guide):
    fitted = Classifier({"name": "ihcrf", "max_states": 5}, guide, inference | {"init": "beam"}).fit(TRAIN)
    assert fitted.score(TRAIN, TRAIN.labels) > 0.8
    assert np.isfinite(fitted.personalize(TEST.take(range(4)), TEST.labels[:4], "new").predict_proba(TEST, "new")).all()


def test_only_an_ihcrf_can_start_from_the_beam():
    with pytest.raises(ModelError, match="inference=beam"):
        Classifier("hcrf", inference={"name": "svi", "init": "beam"}).fit(TRAIN)


OWN_EMISSIONS = [
    (
        "    log_z = log_partition(batch.x, weights)\n    with pyro.plate(",
        '    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2):\n'
        '        own = pyro.sample("own_x", dist.Normal(weights.x, 1.0).to_event(2))\n'
        "    log_z = log_partition(batch.x, weights._replace(x=own))\n"
        '    with pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2), pyro.plate(',
    )
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "inference",
    [
        {"name": "svi", "epochs": 40, "draws": 8},
        {"name": "nuts", "chains": 1, "warmup": 30, "samples": 8, "max_depth": 3},
    ],
    ids=["svi", "nuts"],
)
def test_a_finite_hcrf_takes_a_subject_plate(inference):
    rng, y, subjects = np.random.default_rng(0), np.arange(60) % 2, np.repeat([*"abc"], 20)
    X = [
        rng.normal((2 * label - 1) * (-1 if who == "c" else 1), 1, (5, 1))
        for label, who in zip(y, subjects, strict=True)
    ]
    model = toys.edited(hcrf, *OWN_EMISSIONS)
    fitted = Classifier(model, None, inference, "frames").fit(X, y, subjects)
    assert fitted.score(X, y, subjects) > 0.85 and len(fitted.decode(X[:1])[0]) == 5
