# Score a model under a protocol. Writes metrics.json, scores.csv, suspects.csv and report.html.
name: evaluate
_target_: gesturezoo.cli.tasks.evaluate.evaluate
uses: [sensor, model, guide, inference, features, projection, calibration, classes, class_rates, seed, device, data, labels, label_folds, protocol, spotter, objective]
