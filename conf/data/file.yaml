# Your own recordings: a table with a row per frame, a folder of tables, a .ts file or an .h5 file.
name: file
_target_: gesturezoo.data.readers.file.read
path: null      # the file or folder
subject: null   # names the one person in the recordings, or picks one of several
window: null    # cut continuous recordings into windows of this many frames
stride: null    # frames from one window's start to the next; null is the window's length
columns:        # what your table calls each; null finds this name or a usual synonym
  sequence: null
  label: null
  subject: null
  session: null
  time: null
channels: null  # the columns to use as channels; null is every numeric column but clocks and counters
ignore: []      # columns to leave out
decimal: null   # point or comma; needed only where numbers have thousands separators
encoding: null  # of files not in UTF-8 or UTF-16, such as cp1251 or shift_jis; null is cp1252
