"""`classes=` fixes the order of the labels, and the model sees their names."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine

from gesturezoo import Classifier, load
from gesturezoo.errors import DataError, UsageError
from tests import toys

ORDER = ["wave", "circle", "swipe"]
TRAIN, NEW = toys.gestures(), toys.gestures(["new"], seed=1)
SVI = {"name": "svi", "fewest_steps": 150, "learning_rate": 0.1, "draws": 8, "progress": False}


def ordinal(batch):
    slope = pyro.sample("slope", dist.Normal(0.0, 5.0))
    with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.OrderedLogistic(slope * batch.x[..., 0], torch.tensor([-3.0, 3.0])), obs=batch.y)


def by_name(batch):
    """Sure of "mid", wherever that stands."""
    logits = pyro.sample("lean", dist.Normal(5.0, 0.01)) * torch.tensor([name == "mid" for name in batch.class_names])
    with pyro.plate("examples", batch.n_examples, dim=-1), poutine.mask(mask=batch.mask):
        pyro.sample("label", dist.Categorical(logits=logits), obs=batch.y)


def levels(n=90):
    x = np.random.default_rng(0).uniform(-1.5, 1.5, n)
    return x[:, None, None], np.array(["low", "mid", "high"])[np.digitize(x, [-0.5, 0.5])]


@pytest.mark.slow
def test_an_ordinal_model_needs_the_order():
    x, y = levels()
    ordered = toys.vector_classifier(model=ordinal, inference=SVI, classes=["low", "mid", "high"]).fit(x, y, "a")
    assert ordered.classes_.tolist() == ["low", "mid", "high"] and ordered.score(x, y) > 0.9
    assert toys.vector_classifier(model=ordinal, inference=SVI).fit(x, y, "a").score(x, y) < 0.7


@pytest.mark.parametrize("classes", [None, ["mid", "low", "high"]])
def test_the_model_sees_the_names_even_after_loading(classes, tmp_path):
    x, y = levels(12)
    fitted = toys.vector_classifier(model=by_name, inference=SVI | {"epochs": 1}, classes=classes).fit(x, y, "a")
    fitted.save(tmp_path / "model.h5")
    loaded = load(tmp_path / "model.h5", model=by_name, features=toys.Given())
    assert set(loaded.predict(x)) == {"mid"} and loaded.classes == classes
    assert loaded.batch(x).class_names == tuple(classes or sorted(set(y)))


@pytest.mark.parametrize("model", ["hgauss", "hridge"])
@pytest.mark.slow
def test_a_listed_class_without_examples_keeps_its_column_and_can_be_taught(model, caplog):
    known = TRAIN.take(TRAIN.labels != "circle")
    fitted = Classifier(model=model, features="resample", classes=np.array(ORDER)).fit(known)
    assert fitted.classes_.tolist() == ORDER and "No training sequence has the class 'circle'" in caplog.text
    others = NEW.take(NEW.labels != "circle")
    assert fitted.score(others, others.labels) > 0.9
    assert fitted.personalize(NEW.take(range(9)), NEW.labels[:9], "new").score(NEW, NEW.labels) > 0.9


@pytest.mark.slow
def test_labels_keep_their_type():
    y = np.searchsorted(toys.CLASSES, TRAIN.labels)
    fitted = Classifier(features="resample", classes=["2", "0", "1"]).fit(TRAIN, y)
    assert fitted.classes_.tolist() == [2, 0, 1]


@pytest.mark.parametrize("classes", ["wave", ["wave"], ["wave", "wave", "swipe"], set(ORDER), 3, ["wave", None]])
def test_what_is_no_order_is_refused(classes):
    with pytest.raises(UsageError, match="classes must be a list"):
        Classifier(classes=classes).fit(TRAIN)


def test_a_label_that_is_not_listed_is_named():
    with pytest.raises(DataError, match="'swipe' is not among classes"):
        Classifier(classes=ORDER[:2]).fit(TRAIN)


@pytest.mark.slow
def test_the_command_line_takes_the_order(command, toy_file):
    settings = [*toy_file, "features=resample", f"classes=[{','.join(ORDER)}]"]
    path = command("task=fit", *settings).folder / "model.h5"
    predictions = pd.read_csv(command("task=predict", f"checkpoint={path}", *toy_file).folder / "predictions.csv")
    assert list(predictions.filter(like="p_")) == [f"p_{name}" for name in ORDER]
    run = command(*settings)
    assert pd.read_csv(run.folder / "scores.csv")["f1"].mean() > 0.9
    assert len(pd.read_csv(run.folder / "suspects.csv")) < 3
