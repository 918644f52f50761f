# A resumed run starts a new csv/version_N/metrics.csv.
csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  name: csv
