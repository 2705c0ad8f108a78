# @package _global_
# The settings, features and inference of hbmr, with another function and a table of people.
defaults:
  - hbmr
  - _self_

model:
  name: covariates
  _target_: covariates.by_hand
  people: people.csv  # with the columns subject and hand
