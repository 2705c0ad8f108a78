# Frames taken uniformly in time, concatenated and standardised.
name: resample
_target_: gesturezoo.data.features.resample.Resample
gives: vectors
size: 600  # at most this many values a sequence, but never fewer than two frames
