# @package _global_
# A hidden Markov model for each class, with a shift for each subject.
defaults:
  - /features: frames
  - /inference: svi
  - override /calibration: temperature  # frames are not independent given the states, so the model is too sure

model:
  name: hmm
  _target_: hmm.hmm
  needs: frames
  accepts:
    inference: [svi, nuts]
  states: 5           # in each class's chain
  subject_scale: 0.5  # standard deviation of a subject's shift
