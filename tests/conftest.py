import os
from pathlib import Path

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
