# @package _global_
# The pooled infinite HCRF, with a sticky prior on its transitions.
defaults:
  - /features: frames
  - /inference: beam

model:
  name: sticky
  _target_: sticky.ihcrf
  needs: frames
  accepts:
    inference: [beam, svi, nuts]
  stickiness: 50.0  # transitions from each state to itself that the prior is worth, in each class
  max_states: 100
