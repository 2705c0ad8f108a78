# @package _global_
# Joshi et al., Figure 6, with the paper's whole protocol. Needs data.path.
defaults:
  - joshi_figure6
  - _self_

protocol:
  fold: all
  repeats: 5
