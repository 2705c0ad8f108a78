"""The stage after the posterior: its probabilities and its familiarity, fitted to held-out training subjects."""
