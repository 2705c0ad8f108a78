"""`inference=effects`: the closed-form posterior of nested Gaussian random effects, with empirical Bayes for scales.

form        matches a model function to that family, or refuses it
algebra     the Gaussian algebra, on sufficient statistics
scales      the mode of the scales, with the effects integrated out
predictive  the posterior predictive of one subject in one session
unlabelled  annealed EM for examples without labels
sampling    joint draws of the effects
posterior, scheme
"""
