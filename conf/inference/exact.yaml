# @package _global_
# Gaussian algebra for a linear-Gaussian model. Held-out training subjects choose its scales and calibrate it.
defaults:
  - /guide: none

inference:
  name: exact
  _target_: gesturezoo.inference.exact.scheme.Exact
  accepts:
    guide: [none]
  held_out: 1200     # training examples in a subsample that chooses the scales or calibrates; the cost is cubic
  rounds: 4          # the most subsamples that calibrate: one has too few errors to say how often they happen
  quantiles: [0.5, 0.1, 0.25, 0.8, 0.97, 0.9999]  # of its prior that a scale may take, starting at the first
  labels_each: 3     # a held-out subject is given up to this many labels a class
  fewest_each: 5     # examples a class of each subject in a subsample; some subjects are left out to keep this many
  folds: 8           # of examples, where subjects cannot be held out
  rank: 128          # directions in which the shared weights keep their full covariance; the rest share one variance
  tolerance: 0.01    # of the conjugate gradients that find the posterior mean, as a relative residual
  draws: 64          # of the class scores, averaged in a prediction; an even number
