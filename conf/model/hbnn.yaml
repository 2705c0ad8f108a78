# @package _global_
# The hierarchical Bayesian neural network of Joshi et al. (2017).
defaults:
  - /features: views
  - /inference: svi
  - override /projection: ridge_pca

model:
  name: hbnn
  _target_: gesturezoo.models.hbnn.hbnn
  needs: vectors
  accepts:
    inference: [svi, laplace, nuts]
  hidden: [64]       # widths of the ReLU layers
  weight_scale: 1.0  # standard deviation of the shared weights
  gamma_scale: 0.5   # scale of the half-normal prior on each subject's γ
  fan_in: true       # divide both by the square root of each layer's number of inputs
