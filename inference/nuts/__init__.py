"""The No-U-Turn sampler on the whole training set: the exact reference, where a model is small."""
