# @package _global_
# The HBNN's settings, features and inference, with another function and one more setting.
defaults:
  - hbnn
  - _self_

model:
  name: student_t
  _target_: student_t.hbnn
  df: 3.0  # degrees of freedom
