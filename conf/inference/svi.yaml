# @package _global_
# Stochastic variational inference, one subject's minibatch at a time.
defaults:
  - /guide: local_reparam

inference:
  name: svi
  _target_: gesturezoo.inference.svi.scheme.SVI
  accepts:
    guide: [local_reparam, mean_field, auto_normal, map]
  epochs: null            # null: 30, or on a small set as many as make 600 steps
  batch_size: 128         # at most this many examples a step
  optimizer: adam         # or rmsprop
  learning_rate: 0.02     # in units of each site's prior scale, which for a weight matrix is at most 1/√inputs
  decay: true             # anneal the rate to zero along a cosine
  kl_weight: 0.01         # 1 is the ELBO proper; less is a tempered posterior, as if each label counted 1/kl_weight times
  personalize_epochs: 50  # passes over a new subject's labels
  draws: 64               # of the weights, averaged in a prediction
  progress: true
