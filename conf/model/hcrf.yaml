# @package _global_
# The finite hidden conditional random field.
defaults:
  - /features: frames
  - /inference: lbfgs

model:
  name: hcrf
  _target_: gesturezoo.models.hcrf.hcrf
  needs: frames
  accepts:
    inference: [lbfgs, nuts, svi, laplace]
    device: [cpu]
  # Each is a value or a list. lbfgs chooses from a list on validation data; nuts and svi take its middle.
  states: [2, 3, 5, 7, 9]  # hidden states
  scale: [0.3, 1.0, 3.0]   # standard deviation of the weights
