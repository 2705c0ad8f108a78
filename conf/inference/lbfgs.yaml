# @package _global_
# The posterior mode by L-BFGS, with a model's listed settings chosen on validation data.
defaults:
  - /guide: none

inference:
  name: lbfgs
  _target_: gesturezoo.inference.lbfgs.LBFGS
  accepts:
    guide: [none]
    device: [cpu]
  iterations: 100  # at most, for each fit
  restarts: 3      # random starts for each combination of settings
  spread: 0.2      # of those starts, in unconstrained space; at zero every state is alike, which is a saddle
  folds: 3         # one of them validates
  progress: true   # show the fits and their settings
