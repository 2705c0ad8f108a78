# The model function's own posterior predictive. Only a generative model's familiarity is cross-validated.
name: none
_target_: gesturezoo.inference.calibration.base.Calibration

# Cross-validation
folds: 4             # of subjects, or else of sessions or examples. inference=effects refits for each, others for one
labels_each: [1, 3]  # held-out subjects take turns to be personalized with so many labels a class

# Familiarity, for a model of the features
cue_weights: [0.2, 0.3, 0.1, 0.3, 0.1]  # of the five out-of-distribution scores in docs/calibration.md, before the fit
cue_evidence: 1.5    # how far held-out classes may move those weights
density_margin: 1.0  # deviations by which the densities alone must be stranger, to overrule the weighted cues
