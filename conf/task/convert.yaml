# Store recordings in one file. Writes data.h5.
name: convert
_target_: gesturezoo.cli.tasks.convert.convert
uses: [sensor, data, labels]
