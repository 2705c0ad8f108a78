import pyro
import pytest


@pytest.fixture(autouse=True)
def own_parameters():
    with pyro.get_param_store().scope():
        yield
