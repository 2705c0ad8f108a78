# Two hidden Markov models with the same four states, visited in opposite orders.
name: synthetic
_target_: gesturezoo.data.synthetic.two_hmms
sequences: 800  # half in each class
frames: 30      # in each sequence
subjects: 4     # names only: subjects do not differ
seed: 0         # of the data, apart from the run's
