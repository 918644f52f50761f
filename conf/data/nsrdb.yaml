# The paper's four people, fetched from PhysioNet and cached.
_target_: reservoir_ebm.datasets.nsrdb
records: [16265, 16272, 16273, 16420]
lead: 0
start_s: 0
seconds: 500
cache: null  # the user's cache folder
url: https://physionet.org/files/
