"""Finding gestures in continuous recordings.

At every step of a `grid`, the `proposer` picks the likeliest of the segments that have just ended. If that may be a
gesture, the `scorer` asks the Classifier too, and the `rule` reports each peak of their joint score. `stream` does this
as frames arrive. `training` makes a scorer from `marked` recordings, and `operating` sets its threshold.
"""
