"""Hydra groups. Every default lives here."""
