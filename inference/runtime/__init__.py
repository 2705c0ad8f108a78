"""The one way to run a model and check its sites."""
