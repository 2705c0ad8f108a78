"""Recordings: their type, readers, store, features and splits."""
