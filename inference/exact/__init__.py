"""Gaussian algebra, for the models that allow it."""
