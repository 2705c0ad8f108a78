# @package _global_
# Hierarchical ridge regression on one-hot labels, which adapts to a new person in closed form.
defaults:
  - /features: views
  - /inference: exact

model:
  name: hridge
  _target_: gesturezoo.models.hridge.hridge
  needs: vectors
  accepts:
    inference: [exact, svi, laplace, nuts]
  weight_scale: 0.2  # standard deviation of the shared weights
  gamma_scale: 0.08  # scale of the half-normal prior on γ, by which subjects' weights differ from the shared ones
  noise_scale: 0.08  # scale of the half-normal prior on σ, the noise on a one-hot label
  intercept: 0.2     # the constant input; all the features together have a length of about 1
