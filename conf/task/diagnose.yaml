# Say which guide or scheme to trust for a model. Writes diagnosis.html, diagnosis.csv and sites.csv.
name: diagnose
_target_: gesturezoo.cli.tasks.diagnose.diagnose
uses: [sensor, model, guide, inference, features, projection, classes, seed, device, data, labels]

# What the model's own guide or scheme is compared with. An entry is a name, or a mapping with `name` and settings.
guides: [local_reparam, auto_normal]  # under svi
schemes: [laplace]

simulations: 2  # data sets from the prior that each is also fitted to, for simulation-based calibration
draws: 200      # for moments, predictions, the ELBO and Pareto k
share: 0.75     # of each subject's sequences that train; the rest, picked at random, are held out
progress: true
nuts:           # settings of the reference, as in inference=nuts; null leaves it out
  warmup: 100
  samples: 200
  max_depth: 6
  max_values: 3000
