# @package _global_
# A Gaussian at the posterior mode of the non-centred model.
defaults:
  - /guide: none

inference:
  name: laplace
  _target_: gesturezoo.inference.laplace.scheme.Laplace
  accepts:
    guide: [none]
  dense: 600  # up to this many values, shared and of one subject together, have the whole Hessian
  probes: 32  # above that, the draws of the labels that estimate the diagonal of the Fisher information

  # The search for the mode. svi.yaml explains each.
  chains: 1
  init: null
  epochs: null
  fewest_epochs: 30
  fewest_steps: 600
  patience: 3.0
  batch_size: 128
  optimizer: adam
  adam_beta2: 0.95
  rmsprop_beta2: 0.9
  learning_rate: 0.02
  decay: true
  kl_weight: null
  untempered: 256
  least_kl_weight: 0.01
  personalize_epochs: null
  fewest_personalize_epochs: 50
  folds: 3
  draws: 64
  progress: true
