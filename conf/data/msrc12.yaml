# MSRC-12: twelve Kinect gestures by 30 people (Fothergill et al. 2012).
name: msrc12
_target_: gesturezoo.data.readers.public.msrc12
path: null  # the folder of .csv and .tagstream files
