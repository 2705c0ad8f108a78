# NATOPS: six aircraft handling signals by 19 people (Song et al. 2011).
name: natops
_target_: gesturezoo.data.readers.public.natops
path: null  # the folder of NATOPSDiscrete1.mat to NATOPSDiscrete3.mat
