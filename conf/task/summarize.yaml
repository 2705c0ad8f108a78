# Gather a sweep's results. Writes summary.csv and summary.html into its folder.
name: summarize
_target_: gesturezoo.cli.tasks.summarize.summarize
uses: [runs]
