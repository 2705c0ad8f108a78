import pytest

from gesturezoo import load
from tests.shoulder import FEW, small


@pytest.fixture(scope="module")
def watch(tmp_path_factory):
    """Saved and loaded, since a file must keep its guards."""
    path = tmp_path_factory.mktemp("watch") / "model.h5"
    small().fit(FEW).save(path)
    return load(path)
