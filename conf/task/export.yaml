# Write one person's classifier or spotter for an app, as model.onnx. Without subject, it is a new person's.
name: export
_target_: gesturezoo.cli.tasks.export.export
uses: [checkpoint, seed, subject, session]
