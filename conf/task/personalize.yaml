# Add each subject's labelled sequences to a model. Writes model.h5.
name: personalize
_target_: gesturezoo.cli.tasks.apply.personalize
uses: [checkpoint, seed, device, averaging, data, labels]
