# @package _global_
# Bousmalis et al.: the number of states from starts of 1 to 100, and accuracy beside finite HCRFs.
defaults:
  - override /model: ihcrf
  - override /data: synthetic
  - override /protocol: known_subjects

task:
  name: bousmalis
  _target_: gesturezoo.cli.papers.bousmalis.convergence
  initial_states: [1, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100]
  finite_states: [2, 3, 5, 7, 9]
model:
  pooled: true
  smoothing: 0.0
inference:
  chains: 1
protocol:
  split: random
  share: 0.5
