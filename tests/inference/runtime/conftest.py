import pytest
import torch

from tests import toys

QUICK = {
    "svi": {"fewest_steps": 150, "fewest_epochs": 1, "learning_rate": 0.1, "kl_weight": 1.0, "draws": 100},
    "nuts": {"chains": 1, "warmup": 30, "samples": 60, "max_depth": 3},
}


@pytest.fixture
def fit():
    """Fits under `nuts` or under `svi` with a guide. The result has `reloaded(posterior)` beside the posterior."""

    def run(model, examples, how="local_reparam", **settings):
        name = "nuts" if how == "nuts" else "svi"
        scheme = toys.part("inference", name, **QUICK[name] | {"progress": False} | settings)
        guide = None if how == "nuts" else toys.part("guide", how) if isinstance(how, str) else how

        def reloaded(posterior, model=model):
            return scheme.restore(model, guide, {name: v.detach().clone() for name, v in posterior.state().items()})

        return scheme.fit(model, guide, examples), reloaded

    return run


@pytest.fixture
def probs():
    """Mean class probabilities, from the same random numbers at every call."""

    def run(posterior, x, who):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return posterior.predict(x, who).mean(0)

    return run
