# Classify every sequence. Writes predictions.csv.
name: predict
_target_: gesturezoo.cli.tasks.apply.predict
uses: [checkpoint, seed, device, averaging, data]
