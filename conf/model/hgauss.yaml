# @package _global_
# Gaussian classes with effects of subjects and sessions. It adapts with labels or without, and learns new classes.
defaults:
  - /features: views
  - /inference: effects
  - override /projection: ridge_pca
  - override /calibration: stacking

model:
  name: hgauss
  _target_: gesturezoo.models.hgauss.hgauss
  needs: vectors
  accepts:
    inference: [effects, svi, laplace, nuts]

  # Scales of half-normal priors. The projection makes the scatter among one person's repetitions about 1.
  mean_scale: 2.0     # on how far apart the classes are; half of it is also a floor
  subject_scale: 1.0  # on how people differ
  session_scale: 0.8  # on how one person's sessions differ
  noise_scale: 1.5    # on that scatter itself

  least_style: 0.4    # the least scale of a person's style
  least_noise: 0.7    # the least noise in a component, which the examples that it was found in understate
  class_spread: 0.3   # log deviation of the factors by which one class varies more than another
