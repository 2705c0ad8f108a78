# The model reads a ridge regression's score for each class, and then principal components of the features.
name: ridge_pca
_target_: gesturezoo.data.features.projection.RidgePCA
accepts:
  features: [resample, rocket, views]
examples: 20000   # the most that it is learned from
rank: 2048        # examples in whose span the ridge is solved (a Nyström basis); the cost is about its square
relevance: 0.35   # a feature's weight is this power of its variance between classes over that within them
penalty: 0.12     # of the ridge, on features that together have a length of 1
components: 256   # beside the scores; no more than the features, or half the examples, which random ones then join
shrinkage: 0.015  # of their covariances towards a sphere
