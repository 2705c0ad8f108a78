# Pyro's AutoLowRankMultivariateNormal, on the non-centred form of the model.
name: low_rank
_target_: gesturezoo.guides.pyro_guide.LowRank
initial_scale: 0.4  # starting standard deviation, relative to the scale of a site's values
rank: 8             # directions of the covariance, beside its diagonal
