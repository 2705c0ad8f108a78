# Train on every labelled sequence. Writes model.h5.
name: fit
_target_: gesturezoo.cli.tasks.fit.fit
uses: [model, guide, inference, features, seed, device, averaging, data, labels]
