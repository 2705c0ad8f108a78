from importlib.resources import files

import numpy as np
import pytest
from hydra.utils import call
from omegaconf import OmegaConf

from gesturezoo.data.recordings import Recordings


@pytest.fixture(scope="session")
def read():
    """Read through the packaged YAML, as the command line does."""

    def read(path=None, data="file", needs=None, **settings):
        config = OmegaConf.create((files("gesturezoo.conf") / "data" / f"{data}.yaml").read_text(encoding="utf-8"))
        config = OmegaConf.merge(
            config.get("data", config), settings if path is None else {"path": str(path), **settings}
        )
        del config["name"]
        return call(config, _partial_=True)(**{"needs": needs} if needs else {})

    return read


@pytest.fixture
def table(tmp_path, read):
    """Save text under a name and read it."""

    def table(text, name="t.csv", saved_as="utf-8", **settings):
        (tmp_path / name).write_bytes(text.encode(saved_as))
        return read(tmp_path / name, **settings)

    return table


@pytest.fixture(scope="session")
def made():
    """Random recordings of one subject, with these labels."""

    def made(labels, sessions=None, frames=10):
        rng, count = np.random.default_rng(0), len(labels)
        sequences = [rng.normal(size=(frames, 2)) for _ in labels]
        return Recordings(sequences, labels, ["ann"] * count, sessions or [""] * count, range(count), ("x", "y"))

    return made
