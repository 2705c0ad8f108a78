# @package _global_
# Beam sampling for the infinite HCRF, with a search over states during warm-up.
defaults:
  - /guide: none

inference:
  name: beam
  _target_: gesturezoo.inference.beam.scheme.Beam
  accepts:
    guide: [none]
    device: [cpu]
  initial_states: 50  # k-means clusters that a chain starts from, up to model.max_states
  chains: 8           # predictions average them
  warmup: 20          # sweeps that also split and merge states
  samples: 5          # sweeps kept from each chain
  tries: 3            # before each sweep of the warm-up, each move of the search is repeated until it fails, or so often
  reach: 0.3          # the largest share of the states that one move touches
  forced_sweeps: 2    # the first so many sweeps start from at least
  forced_states: 8    # so many states
  subject_sweeps: 3   # the last of the warm-up, at most a quarter, sample each subject's rows in place of searching
  jobs: 1             # processes that run the chains; the results do not depend on it
  progress: true      # show each chain's sweeps and number of states
