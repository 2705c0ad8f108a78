"""The user's own recordings: picks the reader by the kind of file."""

from gesturezoo.data import store
from gesturezoo.data.files import located
from gesturezoo.data.recordings import Recordings


def read(path: str | None) -> Recordings:
    """Read the recordings at `path`."""
    return store.read(located(path))
