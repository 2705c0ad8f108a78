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
  rank: 128          # directions in which the shared weights keep their full covariance; the rest share one variance
  tolerance: 0.01    # of the conjugate gradients that find the posterior mean, as a relative residual
  draws: 64          # of the class scores, averaged in a prediction; an even number
