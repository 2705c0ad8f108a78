"""Exact inference for a model whose examples are sums of Gaussian effects of their class, subject and session.

form         reads such a model from runs of its function, and refuses any other
groups       which training examples the shared parts are learned from, and which are held out together
ridge        a pooled ridge, with its held-out scores
coordinates  the scores and components that the model is given in place of the features
cells        the Gaussian algebra
scales       the posterior mode of the scales
sampling     draws of the effects
density      what a person's next example should look like, and so which class it is
pool         the likely classes of unlabelled examples
suggesting   which of them are worth labelling
familiarity  how usual an example looks
held_out     the sharpness and the familiarity, from held-out training subjects
posterior, scheme
"""
