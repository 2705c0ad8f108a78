"""Pyro programs, one per model, and the pure maths that they call."""
