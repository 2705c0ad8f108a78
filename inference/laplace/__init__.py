"""The Laplace approximation: a Gaussian at the posterior mode of the non-centred model."""
