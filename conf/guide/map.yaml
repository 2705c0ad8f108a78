# A point estimate by Pyro's AutoDelta, with γ alone held at its prior's median. It suggests by the smallest margin.
name: map
_target_: gesturezoo.guides.pyro_guide.MAP
