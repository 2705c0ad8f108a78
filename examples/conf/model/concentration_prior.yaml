# @package _global_
# The infinite HCRF with a log-normal prior on its concentrations.
defaults:
  - /features: frames
  - /inference: beam

model:
  name: concentration_prior
  _target_: concentration_prior.ihcrf
  accepts:
    features: [frames]
    inference: [beam]
  median: 10.0     # of each concentration's prior
  max_states: 100  # the cap on the number of states
