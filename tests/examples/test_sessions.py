"""The sessions of docs/editing.md, through the classifier and a model file."""

import pickle

import numpy as np
import pyro
import pyro.distributions as dist
import pytest

from gesturezoo import load
from tests import toys


def drifting(batch):
    subjects = pyro.plate("subjects", batch.n_subjects, subsample=batch.subjects, dim=-2)
    with subjects, pyro.plate("sessions", batch.n_sessions, dim=-1):
        drift = pyro.sample("drift", dist.Normal(0.0, 0.3).expand([batch.n_features]).to_event(1))
    x = batch.x + batch.by_session(drift)
    weight = pyro.sample("weight", dist.Normal(0.0, 1.0).expand([batch.n_features, batch.n_classes]).to_event(2))
    with subjects, pyro.plate("examples", batch.n_examples, dim=-1):
        pyro.sample("label", dist.Categorical(logits=x @ weight), obs=batch.y)


@pytest.mark.slow
def test_a_new_person_brings_sessions_of_their_own(tmp_path):
    inference = toys.QUICK["inference"] | {"epochs": 4, "personalize_epochs": 4, "draws": 4}
    new = toys.gestures(["new"], each=1)
    mine = toys.quick(model=drifting, inference=inference).fit(toys.gestures(each=2))
    for session in ("monday", "tuesday", "friday"):
        mine = mine.personalize(new.sequences, new.labels, "new", session=session)
        new = toys.gestures(["new"], each=1, seed=len(session) + ord(session[0]))
    mine.forget("a").save(tmp_path / "model.h5")

    def answers(clf):
        return np.stack([clf.predict_proba(new.sequences, "new", day) for day in ("monday", "friday", "unseen")])

    expected = answers(mine)
    assert len(np.unique(expected[:, 0, 0])) == 3 and mine.posterior(2)["drift"].shape == (1, 2, 4, 3, 16)
    np.testing.assert_array_equal(answers(load(tmp_path / "model.h5", model=drifting)), expected)
    np.testing.assert_array_equal(answers(pickle.loads(pickle.dumps(mine))), expected)
