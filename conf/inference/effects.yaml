# @package _global_
# Gaussian algebra for a sum of effects, on a ridge's scores and components. Held-out training subjects calibrate it.
defaults:
  - /guide: none

inference:
  name: effects
  _target_: gesturezoo.inference.effects.scheme.Effects
  accepts:
    guide: [none]
  # The coordinates
  examples: 20000   # the most that the shared parts are learned from; a subject's own part uses all of theirs
  rank: 2048        # examples in whose span the ridge is solved; the cost is about its square
  relevance: 0.35   # a feature's weight is this power of its variance between classes over that within them
  penalty: 0.12     # of the ridge, on features that together have a length of 1
  components: 256   # beside the scores, or half as many as the examples
  shrinkage: 0.015  # of their covariances towards a sphere
  # The scales
  subjects: 24      # the most that they are fitted to
  steps: 15         # of L-BFGS
  # The sharpness
  folds: 4          # of subjects, or else of sessions or examples
  labels_each: [1, 3]  # a class, which held-out subjects are given in turn
  evidence: 500     # the most examples that all held-out predictions count as, beside the prior
  retreat: 0.05     # nats an example that flatter odds must gain on them, to overrule that prior
  draws: 16         # of the classes' densities, averaged in a prediction; an even number
  # Unlabelled examples
  heats: [0.5, 0.6, 0.75, 0.9, 1.0]  # a round each, in which their classes are guessed with this part of the sharpness
  guessing: 0.4     # a further factor on that of the components, which mislead more easily than the scores
  hedge: 4.0        # a pool counts for less as it misses classes: this power of the share that it has
  # Familiarity
  cues: [0.2, 0.3, 0.1, 0.3, 0.1]  # usual weights: density of the scores and components, ratios of both, plain scores
  trust: 1.5        # in held-out classes to change those weights
  margin: 1.0       # deviations by which the densities alone must be stranger, to overrule the weighed cues
