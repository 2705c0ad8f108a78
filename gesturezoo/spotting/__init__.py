"""Finding gestures in continuous recordings, by two-stage detection.

At every step of a `grid`, the `proposal` network picks the likeliest of the segments that have just ended. If that may
be a gesture, the `scorer` asks the Classifier too, and the `rule` reports events by non-maximum suppression. `stream`
does this as frames arrive. `training` makes a scorer from `annotated` recordings, and `operating` sets its threshold.
"""
