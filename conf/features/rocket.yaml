# Random convolutions after MiniRocket: how much of each response lies above a threshold, standardised.
name: rocket
_target_: gesturezoo.data.features.rocket.Rocket
gives: vectors
size: 2520   # features a sequence, rounded down to a multiple of the 84 kernels
frames: 200  # sequences are first stretched to the median training length, but at least 9 frames and at most this
