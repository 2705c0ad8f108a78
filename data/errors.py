"""The error for input that the user can mend."""


class DataError(ValueError):
    """Recordings that cannot be used. The message names the place and the cause."""
