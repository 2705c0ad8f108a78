# Random convolutions, shapelets and correlations of the stretched sequence, and measures of the frames as recorded.
name: views
_target_: gesturezoo.data.features.views.Views
gives: vectors
size: 4000    # about this many features of the stretched sequence; fewer where there are few pairs of channels
frames: 128   # sequences are first stretched to the median training length, but at least 9 frames and at most this
values: 1920  # and to at most this many frames × channels, unless that would leave fewer than 32 frames
raw: 0.35     # share of the variance for the recorded frames' duration, amplitudes, peaks and tremor; 0 leaves them out
saturation: 1.5  # deviations at which a feature levels off (a tanh) after few sequences, which understate its spread
