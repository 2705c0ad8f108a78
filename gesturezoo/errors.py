"""The errors that are the user's to mend. The command line prints them without a traceback."""

from gesturezoo.data.errors import DataError
from gesturezoo.models.errors import ModelError


class UsageError(ValueError):
    """An unknown option or setting, or a combination that cannot work."""


MISTAKES = (UsageError, DataError, ModelError)
