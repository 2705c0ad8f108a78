# @package _global_
# Stochastic variational inference, one subject's minibatch at a time.
defaults:
  - /guide: local_reparam

inference:
  name: svi
  _target_: gesturezoo.inference.svi.scheme.SVI
  accepts:
    guide: [local_reparam, mean_field, sampled_joint, auto_normal, low_rank, flow, map]
  chains: 1               # fits from different starts, whose predictions are averaged as an ensemble
  init: null              # beam starts an iHCRF from the beam sampler's states; null starts near the prior's median
  epochs: null            # null: until the objective has been level for a window, and then one more to anneal the rate
  fewest_epochs: 30       # in a window
  fewest_steps: 600       # likewise; also the steps that fit a fresh subject to a prior given by pyro.factor
  patience: 3.0           # give up on convergence so as to end within this many windows
  batch_size: 128         # at most this many examples a step
  optimizer: adam         # or rmsprop
  adam_beta2: 0.95        # a subject gets few steps, so a poor start's large gradients must fade soon
  rmsprop_beta2: 0.9      # the same decay of squared gradients, for RMSprop
  learning_rate: 0.02     # in units of each site's prior scale, which for a weight matrix is at most 1/√inputs
  decay: true             # anneal the rate to zero along a cosine
  kl_weight: null         # 1 is the ELBO proper; less is tempered, as if each label counted 1/kl_weight times
  untempered: 256         # null is 1 up to this many values, shared or of one subject; then (untempered / values)⁴,
  least_kl_weight: 0.01   # but no less than this. For a model of the features, null is always 1
  personalize_epochs: null       # passes over a new subject's labels; null: until it has converged
  fewest_personalize_epochs: 50  # in a window of that
  folds: 3                # one is held out of a first fit, if the model has a site to choose on held-out data
  draws: 64               # of the weights, averaged in a prediction
  progress: true
