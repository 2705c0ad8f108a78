# @package _global_
# Joshi et al., Figure 5: random 75/25 splits of known subjects. Needs data.path.
defaults:
  - joshi
  - _self_
  - override /protocol: known_subjects

task:
  name: joshi_figure5
  _target_: gesturezoo.cli.papers.joshi.figure5
protocol:
  fold: [0, 1, 2]  # all is the paper's five
