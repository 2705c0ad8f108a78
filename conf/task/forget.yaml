# Remove a subject from a model. Writes model.h5.
name: forget
_target_: gesturezoo.cli.tasks.model.forget
uses: [checkpoint, device, subject]
