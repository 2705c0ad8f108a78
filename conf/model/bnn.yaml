# @package _global_
# The pooled Bayesian neural network: one set of weights for everyone.
defaults:
  - /features: views
  - /inference: svi

model:
  name: bnn
  _target_: gesturezoo.models.bnn.bnn
  needs: vectors
  accepts:
    inference: [svi, laplace, nuts]
  hidden: [64]       # widths of the ReLU layers
  weight_scale: 1.0  # standard deviation of the weights
  fan_in: true       # divide it by the square root of each layer's number of inputs
