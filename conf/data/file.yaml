# Your own recordings.
name: file
_target_: gesturezoo.data.readers.file.read
path: null  # an .h5 file
