# @package _global_
# The No-U-Turn sampler: the exact reference, for small models.
defaults:
  - /guide: none

inference:
  name: nuts
  _target_: gesturezoo.inference.nuts.scheme.NUTS
  accepts:
    guide: [none]
  chains: 2            # run one after another
  init: null           # beam starts an iHCRF from the beam sampler's states; null starts near the prior's median
  warmup: 200          # transitions a chain that tune the sampler and are dropped
  samples: 200         # draws a chain
  target_accept: 0.8   # raise it if there are divergences
  max_depth: 8         # a transition takes at most 2^max_depth gradients
  max_values: 20000    # refuse a model with more latent values than this
  folds: 3             # one is held out of a first fit, if the model has a site to choose on held-out data
  progress: true
