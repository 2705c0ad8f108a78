# @package _global_
# The No-U-Turn sampler: the exact reference, for small models.
defaults:
  - /guide: none

inference:
  name: nuts
  _target_: gesturezoo.inference.nuts.NUTS
  accepts:
    guide: [none]
  chains: 2
  warmup: 200
  samples: 200
