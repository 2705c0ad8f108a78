# @package _global_
# A shared torch encoder of the frames, under a linear classifier for each subject.
defaults:
  - /features: frames
  - /inference: svi

model:
  name: encoder
  _target_: encoder.encoder
  needs: frames
  accepts:
    inference: [svi]
  width: 32         # features that the encoder makes
  gamma_scale: 0.3  # scale of the half-normal prior on each subject's γ
