# An inverse autoregressive flow in Pyro's AutoNormalizingFlow, on the non-centred form of a small model.
name: flow
_target_: gesturezoo.guides.pyro_guide.Flow
width: 32         # units of its network, or one for each value if that is more
max_values: 1000  # refuse a model with more values than this, shared or of one subject: its cost is their square
