# @package _global_
# The infinite hidden conditional random field of Bousmalis et al., which finds its own number of states.
defaults:
  - /features: frames
  - /inference: beam

model:
  name: ihcrf
  _target_: gesturezoo.models.ihcrf.ihcrf
  needs: frames
  accepts:
    inference: [beam, svi, nuts]
    device: [cpu]
  link: log        # from distributions over states to weights: log, or the paper's linear
  max_states: 100  # the cap on the number of states, and under svi and nuts the truncation
  smoothing: 0.1   # moves each state's rates this far to the features' means, so that no one feature rules a state out
  pooled: false    # true is the paper's model, in which subjects have no rows of their own
