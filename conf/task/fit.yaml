# Train on every labelled sequence; continuous recordings, or protocol=spotting, make a spotter. Writes model.h5.
name: fit
_target_: gesturezoo.cli.tasks.model.fit
uses: [sensor, model, guide, inference, features, projection, calibration, classes, class_rates, seed, device, averaging, data, labels, spotter]
