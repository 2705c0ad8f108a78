"""The errors that are the user's to mend. The command line prints them without a traceback."""

from gesturezoo.data.errors import DataError
from gesturezoo.data.settings import UsageError
from gesturezoo.models.errors import ModelError

__all__ = ["MISTAKES", "DataError", "ModelError", "UsageError"]

MISTAKES = (UsageError, DataError, ModelError)
