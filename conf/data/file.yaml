# Your own recordings: a table with a row per frame, a folder of tables, a .ts file or an .h5 file.
name: file
_target_: gesturezoo.data.readers.file.read
path: null         # the file or folder
pattern: null      # what a path in the folder says, such as "{subject}/{label}/{sensor}.csv"
subject: null      # names the one person in the recordings, or picks one of several
rate: null         # frames a second; null takes it from the times
window: null       # cut continuous recordings into windows of this many frames, at the model's rate
stride: null       # frames from one window's start to the next; null is the window's length
columns:           # what your table calls each, or its position from 0; null finds this name or a usual synonym
  sequence: null
  label: null
  subject: null
  session: null
  time: null
channels: null     # the columns to use as channels; null is every numeric column but clocks and counters
ignore: []         # columns or sensors to leave out
row_frames: null   # each row is a whole sequence of this many frames
blank_lines: null  # split: an empty line ends a sequence; skip: it does not; null splits where they recur
events: null       # a table of start, end and label, or a folder with one for each recording
events_unit: null  # seconds or frames; needed where that table has bare whole numbers
idle: [idle, none, "null", background]  # labels that mark no event
decimal: null      # point or comma; needed only where numbers have thousands separators
encoding: null     # of files not in UTF-8 or UTF-16, such as cp1251 or shift_jis; null is cp1252
