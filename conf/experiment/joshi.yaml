# @package _global_
# The HBNN as Joshi et al. (2017) state it, for any task. Needs data.path.
defaults:
  - override /model: hbnn
  - override /features: resample
  - override /data: file

model:
  hidden: [400, 400]
  weight_scale: 31.6228  # variance 1000
  gamma_scale: 10.0      # variance 100
  fan_in: false
guide:
  centred: true
  initial_gamma: 0.1     # not stated in the paper
  log_rate: 0.04         # 1/√600, so that one rate serves every parameter
inference:
  optimizer: rmsprop
  epochs: 50
  kl_weight: 1.0
  decay: false
  learning_rate: 0.03    # 0.0012 in absolute terms; not stated in the paper
  draws: 32
protocol:
  split: random
