# A weighted sum of log densities, the ridge's margin and alignment to templates, fitted to held-out training subjects.
name: stacking
_target_: gesturezoo.inference.calibration.stacking.Stacking

# Log-normal priors of what is fitted, as [median, deviation of the logarithm]. With templates, few people shift the first five
score_weight: [0.45, 0.4]        # on the log density of the projection's scores
component_weight: [0.09, 0.35]   # on that of its components
margin_weight: [3.3, 0.35]       # on the ridge's own margin, in a session that is not known yet
path_weight: [1.0, 0.7]          # on the log distance of the path to a class's nearest template
vigour_weight: [1.4, 0.7]        # and on that of the channels' speeds
inverse_temperature: [1.0, 1.5]  # in place of those five, where the density is not in two such blocks
odds_df: [5.0, 0.3]              # degrees of freedom of the heavy tail that keeps the odds from vanishing

df: 10.0                # degrees of freedom of the Student-t that each block is scored as
evidence: 500           # the most examples that all held-out predictions count as, beside those priors
fallback_gain: 0.05     # nats an example that flatter odds must gain on them, to overrule the priors
unlabelled_weight: 0.4  # a further factor on component_weight, where inference=effects guesses missing labels

templates: 16               # the most takes of a class that are kept, of training and of each person; 0 keeps none
lone_class_offset: 5.5      # nats that a class gains for new people, divided by the number who recorded it
outlier_power: 0.12         # how fast probabilities flatten as the familiarity falls below 0.05; 0 never flattens
label_noise: 0.005          # the chance that a label given to personalize is wrong; 0 doubts none

# Cross-validation
folds: 4             # of subjects, or else of sessions or examples. inference=effects refits for each, others for one
labels_each: [1, 3]  # held-out subjects take turns to be personalized with so many labels a class

# Familiarity, for a model of the features
cue_weights: [0.2, 0.3, 0.1, 0.3, 0.1]  # of the five out-of-distribution scores in docs/calibration.md, before the fit
cue_evidence: 1.5    # how far held-out classes may move those weights
density_margin: 1.0  # deviations by which the densities alone must be stranger, to overrule the weighted cues
