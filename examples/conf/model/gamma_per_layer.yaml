# @package _global_
# The HBNN's settings, features and inference, with another function.
defaults:
  - hbnn
  - _self_

model:
  name: gamma_per_layer
  _target_: gamma_per_layer.hbnn
