"""What surrounds a fit: its options, its random state, and resuming it."""
