# Find the gestures in continuous recordings. Writes events.csv; without data.path, follows standard input.
name: spot
_target_: gesturezoo.cli.tasks.spot.spot
uses: [checkpoint, device, data, subject]
