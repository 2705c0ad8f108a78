"""The error for a model that an inference scheme cannot honour."""


class ModelError(ValueError):
    """A model, edit or setting that is refused. The message names the site or setting and the way out."""
