"""The one way to run a model and check its sites.

run          one run of a model function, at given values
modules      gives a run its own weights for the user's torch modules
read         a model's `Structure`, from one run
checks       refuses a model whose answers would depend on how examples are batched
program      a model with its structure and constants: what a scheme fits
enumeration  sums over unknown labels, in a model of the features
matching     checks a run against what a scheme for one family of models assumes
hierarchy    what the posteriors with a part for each subject and session have in common
fingerprint  tells whether a model has been edited since it was fitted
"""
