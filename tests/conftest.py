import logging
import os
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets."""
    if "GESTUREZOO_DATA" not in os.environ:
        pytest.skip("GESTUREZOO_DATA is not set")
    return Path(os.environ["GESTUREZOO_DATA"])


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run the command line in this process, in `tmp_path`. Returns its exit status, output and results folder."""
    from gesturezoo.cli.main import main

    runs = count()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")

    def run(*arguments, folder=None):
        folder = tmp_path / (folder or f"run{next(runs)}")
        where = f"hydra.{'sweep' if '-m' in arguments else 'run'}.dir={folder}"
        flags = [str(argument) for argument in arguments if str(argument).startswith("-")]
        overrides = [str(argument) for argument in arguments if str(argument) not in flags]
        monkeypatch.setattr(sys, "argv", ["gesturezoo", *flags, *overrides, where])
        status = 0
        try:
            main()
        except SystemExit as stop:
            status = stop.code
        finally:
            logging.getLogger().handlers.clear()
        out, err = capsys.readouterr()
        message = status if isinstance(status, str) else ""
        return SimpleNamespace(status=1 if message else status, message=message, out=out, err=err, folder=folder)

    return run


@pytest.fixture
def toy_file(tmp_path):
    """The overrides that read a small data file."""
    from gesturezoo.data import store
    from tests.toys import gestures

    store.write(tmp_path / "toy.h5", gestures("abcd"))
    return ["data=file", f"data.path={tmp_path / 'toy.h5'}"]
