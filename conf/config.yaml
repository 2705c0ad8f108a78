defaults:
  - _self_
  - task: evaluate
  - model: hbnn
  - data: shoulder
  - protocol: new_subjects
  - experiment: null

seed: 0
device: cpu      # or cuda, or cuda:N
threads: 1       # sums depend on the number of threads, so a fixed number gives a job the same result anywhere
averaging: wbma  # for an unknown subject: weight the subjects by the subject network (wbma) or equally (nbma)

checkpoint: null  # a model.h5, for task=predict, suggest and personalize
labels: null      # a filled-in suggestions.csv
n: 10             # suggestions for each subject
runs: null        # a sweep's folder, for task=summarize
