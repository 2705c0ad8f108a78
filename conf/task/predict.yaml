# Classify every sequence. Writes predictions.csv.
name: predict
_target_: gesturezoo.tasks.apply.predict
uses: [checkpoint, seed, device, averaging, data]
