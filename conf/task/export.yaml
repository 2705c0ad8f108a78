# Write one person's classifier or spotter for an app, as model.onnx. Without subject, it is a new person's.
name: export
_target_: gesturezoo.cli.tasks.model.export
uses: [checkpoint, class_rates, seed, subject, session]
