# How a Spotter finds gestures: a small proposal network picks candidates, and the classifier scores them.
# Times are in seconds.
name: two_stage
_target_: gesturezoo.spotting.grid.SpotterSettings
false_alarms: null  # a minute, to expect of a new person; null takes the threshold with the best F1
folds: 3            # groups of training subjects that are held out in turn, to choose that threshold
fold_share: 0.4     # of `segments` and `steps`, that the spotter of each such fold is trained with
progress: true      # show the stages of a fit

before: 0.6   # the classifier sees this much before a candidate,
reach: 2.0    # the proposal network this much,
after: 0.5    # and both this much after it
wait: 0.35    # for a better candidate; an event is decided about after + wait past its end
overlap: 0.15 # the share of a candidate that may lie within the last event
spacing: 1.25 # the greatest factor from one candidate length to the next

gate: 0.1             # the proposal network's probability of a gesture, below which the classifier is not asked
proposal_weight: 0.5  # its weight beside the classifier's, in the mean of their log probabilities
segments: 4500        # the most that the classifier trains on
jitter: 0.1           # of the ends of its examples of an event, as a share of the event's length
miss: 0.4             # intersection over union with an event, below which a segment is an example of nothing

width: 128            # of the proposal network's two hidden layers
steps: 1200           # the most that it trains for; few events take fewer
personal_steps: 100   # on one person's recordings
learning_rate: 0.004
dropout: 0.2
warp: 0.15            # how much training varies a gesture's speed,
gain: 0.2             # and the logarithm of its size
