# Train without some people, then adapt to each from a growing number of their labels.
name: new_subjects
_target_: gesturezoo.evaluation.new_subjects.NewSubjects
split: earlier         # which of a subject's sequences may be labelled: earlier, random or session
folds: 4               # the seed deals the subjects into this many groups; all is leave-one-subject-out
fold: 0                # the group to hold out: a number, a list or all
repeats: 1             # of each subject's split and random picks
share: 0.5             # at most this part of each class may be labelled,
pool_per_class: 7      # and at most this many
labels_per_class: 3    # score at 0, 1, ... this many × classes picks
picks_per_round: null  # suggestions between one personalization and the next; null is the number of classes
