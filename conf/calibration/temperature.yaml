# Temperature scaling: one power on the model's probabilities, fitted to held-out training subjects.
name: temperature
_target_: gesturezoo.inference.calibration.base.Temperature
inverse_temperature: [1.0, 1.5]  # its log-normal prior, as [median, deviation of the logarithm]
evidence: 500                    # the most examples that all held-out predictions count as, beside that prior

# Cross-validation
folds: 4             # of subjects, or else of sessions or examples. inference=effects refits for each, others for one
labels_each: [1, 3]  # held-out subjects take turns to be personalized with so many labels a class

# Familiarity, for a model of the features
cue_weights: [0.2, 0.3, 0.1, 0.3, 0.1]  # of the five out-of-distribution scores in docs/calibration.md, before the fit
cue_evidence: 1.5    # how far held-out classes may move those weights
density_margin: 1.0  # deviations by which the densities alone must be stranger, to overrule the weighted cues
