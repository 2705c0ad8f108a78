# Print a model's sites, how inference treats them, and its prior predictive.
name: check
_target_: gesturezoo.cli.tasks.check.check
uses: [sensor, model, guide, inference, features, projection, calibration, classes, seed, device, data]
