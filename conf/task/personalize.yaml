# Add each subject's sequences, and any new classes, to a model. Writes model.h5.
name: personalize
_target_: gesturezoo.cli.tasks.model.personalize
uses: [checkpoint, seed, device, averaging, data, labels, unlabelled, new_classes]
