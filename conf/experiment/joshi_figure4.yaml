# @package _global_
# Joshi et al., Figure 4: the ELBO with and without local reparameterization. Needs data.path.
defaults:
  - joshi
  - _self_
  - override /protocol: known_subjects

task:
  name: joshi_figure4
  _target_: gesturezoo.cli.papers.joshi_elbo.figure4
  depths: [1, 2, 3]  # each layer is as wide as the first of model.hidden
  gradient_draws: 4  # for each subject, behind the gradient's variance
inference:
  epochs: 25         # the paper has 100
protocol:
  fold: [0, 1, 2]    # the paper has 15
