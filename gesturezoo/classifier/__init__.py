"""The `Classifier`: its settings, its fitted state, and fitting, personalizing and predicting."""
