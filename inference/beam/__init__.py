"""Beam sampling for the infinite HCRF: the moves as pure functions, and a thin kernel that calls them."""
