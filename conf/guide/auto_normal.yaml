# Pyro's AutoNormal, on the non-centred form of the model.
name: auto_normal
_target_: gesturezoo.guides.pyro_guide.AutoNormal
initial_scale: 0.1  # starting standard deviation, relative to the scale of a site's values
