# @package _global_
# The closed-form posterior of Gaussian random effects, with their scales at the posterior mode (empirical Bayes).
defaults:
  - /guide: none

inference:
  name: effects
  _target_: gesturezoo.inference.effects.scheme.Effects
  accepts:
    guide: [none]

  subjects: 24  # the most that the scales are fitted to; fewer where there are over 16 classes
  steps: 13     # of L-BFGS, for the scales, and more if they have not converged
  draws: 16     # that scatter a prediction by the uncertainty of the class means, for its epistemic part; even

  # Unlabelled examples get pseudo-labels by annealed EM
  annealing: [0.5, 0.6, 0.75, 0.9, 1.0]  # the inverse temperature of each round
  discount: 4.0  # pseudo-labels count for less as they miss classes: by this power of the share that they have
