# Train a spotter without some people, then find their gestures, before and after personalizing.
name: spotting
_target_: gesturezoo.spotting.protocol.Spotting
folds: 3     # the seed deals the subjects into this many groups; all is leave-one-subject-out
fold: 0      # the group to hold out: a number, a list or all
share: 0.33  # the first part of each of their recordings personalizes, and the rest is the test
