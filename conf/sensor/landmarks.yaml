# Points of a body or a hand, from any position, distance and direction, with y vertical. NaN or all zero is absent.
name: landmarks
_target_: gesturezoo.data.sensors.landmarks.Landmarks

layout: null  # MediaPipe's hand, pose or holistic; xyz or xy for each point; or null to go by the channels' names
points: null  # those to use, as in [nose,"*_wrist","*hand*"]; null leaves out a whole body's face
keep: null    # which of position, size and viewpoint tell the classes apart; null finds that from the training people
least_visibility: 0.1  # below which a point counts as absent
mirror: true  # whether a person may be left-handed; that needs names with left and right, or layout=hand
usual: 0.9    # the prior probability that a new person is handed as those in training are
