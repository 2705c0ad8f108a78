# Independent Gaussians with an analytic KL. Training samples each example's pre-activations.
name: local_reparam
_target_: gesturezoo.guides.local_reparam.LocalReparam
centred: false       # true is the paper's family, in which a subject's weights do not follow the shared ones
initial_scale: 0.1   # starting standard deviation, relative to the scale of a site's values
initial_gamma: null  # where γ, like any positive site, starts; null is its prior's median
log_rate: 5.0        # log variances and log γ learn at this multiple of inference.learning_rate
