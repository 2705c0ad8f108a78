# Pick the sequences most worth labelling. Writes suggestions.csv.
name: suggest
_target_: gesturezoo.tasks.apply.suggest
uses: [checkpoint, seed, device, data, labels, n]
