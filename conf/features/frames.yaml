# For the chain models: each frame's pose, beside views of how it moves.
name: frames
_target_: gesturezoo.data.features.frames.Frames
gives: frames
frames: 24      # average a sequence of median length down to about this many frames
keep: 0.7       # but by less, if that would keep under this share of the variance within sequences
views: [shape, heading, vigour]
lasting: 0.4    # shape or heading is left out if it correlates less than this from one frame to the next
steady: 0.7     # and vigour, if less than this from one stretch to the next
path_weight: 6  # shape and heading each have the variance of this many channels, however many there are
quiet: 0.1      # movement below this fraction of the usual is not magnified to full size
reach: 4        # frames on either side that vigour is measured over
