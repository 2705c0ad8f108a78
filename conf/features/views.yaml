# Random convolutions of the channels and of signals made from them, shapelets, and correlations between channels.
name: views
_target_: gesturezoo.data.features.views.Views
gives: vectors
size: 6000    # about this many features a sequence; fewer where there are few pairs of channels
frames: 128   # sequences are first stretched to the median training length, but at least 9 frames and at most this
values: 1920  # and to at most this many frames × channels, unless that would leave fewer than 32 frames
