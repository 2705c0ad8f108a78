# Classify every sequence. Writes predictions.csv.
name: predict
_target_: gesturezoo.cli.tasks.predict.predict
uses: [checkpoint, class_rates, seed, device, averaging, data]
