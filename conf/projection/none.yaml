# The model reads the features as they are.
name: none
_target_: gesturezoo.data.features.projection.Projection
