"""Protocols, and the scores that they yield."""
