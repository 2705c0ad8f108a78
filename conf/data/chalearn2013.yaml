# ChaLearn 2013: Kinect skeletons of twenty Italian gestures (Escalera et al. 2013).
name: chalearn2013
_target_: gesturezoo.data.readers.public.chalearn2013
path: null      # the folder of SampleNNNNN_data.mat files, or one of them
subjects: null  # a table with the columns sample and subject; null treats everyone as one person
