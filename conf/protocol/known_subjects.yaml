# Train on part of everyone's recordings, and test on the rest.
name: known_subjects
_target_: gesturezoo.evaluation.known_subjects.KnownSubjects
split: earlier  # which of a subject's sequences are for training: earlier, random or session
folds: 5        # independent draws of a random or session split
fold: 0         # the draw to use: a number, a list or all
share: 0.75     # of each subject's classes, for training
unknown: false  # also score the test with its subjects hidden, by NBMA and WBMA
