# Five minutes of MIT-BIH record 208, embedded.
_target_: reservoir_ebm.datasets.demo
seconds: null
