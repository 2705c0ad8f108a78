# Gaussians with an analytic KL. Training samples the weights.
name: mean_field
_target_: gesturezoo.guides.mean_field.MeanField
centred: false       # true is the paper's family, in which a subject's weights do not follow the shared ones' draws
dense: 256           # up to this many values, shared or of one subject, have a full covariance, unless centred
shrinkage: 0.98      # in such a block, the share of their exact shrinkage by γ that the means get
skewed: true         # and there γ is a softplus of a Gaussian; false is log-normal, whose intervals are too narrow
step: null           # the scale on which a weight matrix starts and moves, if its prior's is larger; null is 1/√inputs
initial_scale: 0.1   # starting standard deviation, relative to the scale of a site's values
initial_gamma: null  # where γ, like any positive site, starts; null is its prior's median
log_rate: 5.0        # log variances and log γ learn at this multiple of inference.learning_rate
tied_rate: 0.4       # centred: the multiple for a subject's offsets from the shared means; 0 unties the two
log_scale_rate: 8.0  # centred and tied: the multiple for the log scale that γ and a subject's deviations share
