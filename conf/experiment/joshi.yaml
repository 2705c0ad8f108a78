# @package _global_
# The HBNN as Joshi et al. (2017) state it, for any task. Needs data.path.
defaults:
  - override /model: hbnn
  - override /features: resample
  - override /projection: none
  - override /data: file

model:
  hidden: [400, 400]
  weight_scale: 31.6228  # variance 1000
  gamma_scale: 10.0      # variance 100
  fan_in: false
guide:
  centred: true
  step: 1.0              # this and the next two are not stated in the paper; docs/hbnn.md says why W0 starts so large
  initial_gamma: 0.1
  log_rate: 4.0
inference:
  optimizer: rmsprop
  epochs: 50
  personalize_epochs: 50
  kl_weight: 1.0
  learning_rate: 0.025   # nor is this
  draws: 32
protocol:
  split: random
