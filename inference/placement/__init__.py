"""Inferring how a device was placed, from a density of descriptors that are cheap to work out for any placement."""
