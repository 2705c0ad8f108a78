# @package _global_
# Joshi et al., Figure 4: the ELBO with and without local reparameterization. Needs data.path.
defaults:
  - joshi
  - _self_

task:
  name: joshi_figure4
  _target_: gesturezoo.cli.papers.joshi.figure4
  uses: [model, guide, inference, features, seed, device, data]
  depths: [1, 2, 3]  # each layer is as wide as the first of model.hidden
inference:
  epochs: 100
