"""Ways to fit a model, and what is done with the posterior."""
