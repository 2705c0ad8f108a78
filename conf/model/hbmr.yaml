# @package _global_
# Hierarchical Bayesian multinomial regression: the HBNN without a hidden layer.
defaults:
  - /features: views
  - /inference: svi

model:
  name: hbmr
  _target_: gesturezoo.models.hbmr.hbmr
  needs: vectors
  accepts:
    inference: [svi, laplace, nuts]
  weight_scale: 1.0  # standard deviation of the shared weights
  gamma_scale: 0.5   # scale of the half-normal prior on each subject's γ
  fan_in: true       # divide both by the square root of the number of features
