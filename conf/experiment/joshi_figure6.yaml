# @package _global_
# Joshi et al., Figure 6, cut to six held-out subjects and one repeat. Needs data.path.
defaults:
  - joshi
  - _self_

task:
  name: joshi_figure6
  _target_: gesturezoo.cli.papers.joshi.figure6
protocol:
  folds: all
  fold: [0, 1, 2, 3, 4, 5]
  share: 0.75
  pool_per_class: 7  # the paper has 15 for NATOPS
  labels_per_class: 5
  picks_per_round: 1
