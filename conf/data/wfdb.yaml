# Your own files: WFDB, or any other format that reservoir_ebm.read takes.
_target_: reservoir_ebm.datasets.read_segments
records: ???   # a folder, a text file that lists records relative to itself, or a list of these
lead: 0        # a number, the name of any channel, or all
kinds: null    # what a number or all counts, such as [ecg, ppg]; null for the ECG leads
fs: null       # for files that state no rate
start_s: 0
seconds: null  # of each record; null for all
same_person:   # records that a split by record keeps together
  - ["201", "202"]
  - [sele0121, sele0122]
  - [sele0124, sele0126]
  - [sele0129, sele0133]
