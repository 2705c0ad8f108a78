# Your own recordings: a table with a row per frame, NumPy arrays, JSON, a folder of those, a .ts or an .h5 file.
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
channels: null     # the columns to use as channels; * is a wildcard; null is every numeric one but clocks
ignore: []         # columns or sensors to leave out; * is a wildcard
skip_rows: null    # rows of data to leave out at the start of each file
row_frames: null   # each row is a whole sequence of this many frames
blank_lines: null  # split: an empty line ends a sequence; skip: it does not; null splits where they recur
key: null          # the sheet of a workbook, or the array of an .npz file, where there are several
axes: null         # of a NumPy array, such as [sequence, channel, frame] or, for landmarks, [frame, channel, channel]
as_text: false     # true reads files with an unknown ending as text tables
events: null       # a table of start, end and label, or a folder with one for each recording
events_unit: null  # seconds or frames; needed where that table has bare whole numbers
events_label: null # the column of labels in that table, or its position from 0, where several could be
idle: [idle, none, "null", background]  # labels that mark no event
decimal: null      # point or comma; needed only where numbers have thousands separators
encoding: null     # of files not in UTF-8 or UTF-16, such as cp1251 or shift_jis; null is cp1252
