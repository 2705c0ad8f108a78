# @package _global_
# Stochastic variational inference, one subject's minibatch at a time.
defaults:
  - /guide: local_reparam

inference:
  name: svi
  _target_: gesturezoo.inference.svi.scheme.SVI
  accepts:
    guide: [local_reparam, mean_field, auto_normal, map]
  epochs: null            # null: as many as make both fewest_epochs and fewest_steps
  fewest_epochs: 30
  fewest_steps: 600       # also the steps that fit a fresh subject to a prior given by pyro.factor
  batch_size: 128         # at most this many examples a step
  optimizer: adam         # or rmsprop
  adam_memory: 0.95       # Adam's β2: a subject gets few steps, so a poor start's large gradients must fade soon
  learning_rate: 0.02     # in units of each site's prior scale, which for a weight matrix is at most 1/√inputs
  decay: true             # anneal the rate to zero along a cosine
  kl_weight: 0.01         # 1 is the ELBO proper; less is a tempered posterior, as if each label counted 1/kl_weight times
  personalize_epochs: 50  # passes over a new subject's labels
  folds: 3                # one is held out of a first fit, if the model has a site to choose on held-out data
  draws: 64               # of the weights, averaged in a prediction
  progress: true
