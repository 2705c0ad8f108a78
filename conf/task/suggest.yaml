# Pick the sequences most worth labelling. Writes suggestions.csv and suggestions.html.
name: suggest
_target_: gesturezoo.cli.tasks.predict.suggest
uses: [checkpoint, seed, device, data, labels, n]
