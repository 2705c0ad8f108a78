defaults:
  - _self_
  - task: evaluate
  - projection: none
  - calibration: none
  - sensor: any
  - model: hgauss
  - data: shoulder
  - protocol: new_subjects
  - spotter: two_stage
  - experiment: null

seed: 0
device: cpu      # or cuda, or cuda:N
threads: 1       # sums depend on the number of threads, so a fixed number gives a job the same result anywhere
averaging: wbma  # for an unknown subject: weight the subjects by the subject network (wbma) or equally (nbma)

classes: null    # the labels in order, as [low,mid,high]; null sorts them
class_rates: null  # how common the classes are in use: equal, training, or as {rest:0.9}; null is as calibrated
save_every: 20   # seconds between the saves that a killed fit goes on from
objective: f1    # the score that a sweeper is given, from validation subjects
label_folds: null  # the fits with which task=evaluate looks for wrong labels; null is 2, or 0 (none) in a sweep

checkpoint: null  # a model.h5, for task=predict, suggest, personalize, spot and export
labels: null      # a filled-in suggestions.csv or suspects.csv
n: 10             # suggestions for each subject
unlabelled: true  # task=personalize also learns from sequences that have no label, if the model can
new_classes: []   # labels that task=personalize adds to the model
subject: null     # whom task=forget removes, task=spot follows, or task=export writes the model of
session: null     # and for task=export, which of their sessions
runs: null        # a sweep's folder, for task=summarize

hydra:
  output_subdir: null  # a job writes .hydra with its other outputs, once it has finished
  job:
    name: gesturezoo
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  hydra_logging:
    handlers:
      console:
        class: gesturezoo.cli.main.Console
  job_logging:
    formatters:
      plain:
        format: "%(message)s"
    filters:
      unprinted:
        (): gesturezoo.cli.main.unprinted
    handlers:
      console:
        class: gesturezoo.cli.main.Console
        formatter: plain
        filters: [unprinted]
      file:
        encoding: utf-8
  callbacks:
    sweep:
      _target_: gesturezoo.cli.main.SweepFolder
      began: ${now:%Y-%m-%dT%H:%M:%S.%f}
  help:
    app_name: gesturezoo
    template: |
      gesturezoo trains on some people, adapts to a new one from a few labels, and says what to label.

        gesturezoo                                       evaluate the default model on the bundled recordings
        gesturezoo data=file data.path=recordings.csv    the same on yours
        gesturezoo task=fit data=file data.path=recordings.csv
        gesturezoo task=suggest checkpoint=model.h5 data=file data.path=new.csv n=10
        gesturezoo task=personalize checkpoint=model.h5 data=file data.path=new.csv labels=suggestions.csv
        gesturezoo task=predict checkpoint=model.h5 data=file data.path=new.csv
        gesturezoo protocol=spotting data=file data.path=continuous.csv
        gesturezoo task=spot checkpoint=model.h5 < frames.csv
        gesturezoo task=export checkpoint=model.h5 subject=ann
        gesturezoo task=check model=hbnn 'model.hidden=[128,128]'
        gesturezoo task=diagnose model=hbmr features=resample features.size=12
        gesturezoo -m model=hbnn,hbmr guide=local_reparam,mean_field seed=0,1,2

      Groups (group=option). A model brings the features, projection, inference and calibration that suit it.

      $APP_CONFIG_GROUPS
      Settings (key=value, or group.key=value). Add a group=option before --help to see its own.

      $CONFIG
      Results go to outputs/DATE/TIME, or to hydra.run.dir=FOLDER. --hydra-help lists Hydra's own flags.
