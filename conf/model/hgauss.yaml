# @package _global_
# Gaussian classes with effects of subjects and sessions. It adapts with labels or without, and learns new classes.
defaults:
  - /features: views
  - /inference: effects

model:
  name: hgauss
  _target_: gesturezoo.models.hgauss.hgauss
  needs: vectors
  accepts:
    inference: [effects]
  # Scales of half-normal priors, in units of the scatter among one person's repetitions:
  mean_scale: 2.0     # on how far apart the classes are
  subject_scale: 1.0  # on how people differ
  session_scale: 0.8  # on how one person's sessions differ
  noise_scale: 1.5    # on that scatter itself
  least_style: 0.4    # the least scale of a person's style
  least_noise: 0.7    # and of the scatter in a component, which the examples that it was found in understate
  class_spread: 0.3   # log deviation of the factors by which one class varies more than another
  tails: 30.0         # degrees of freedom of the Student-t that weighs the classes of an example
