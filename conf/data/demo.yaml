# Five minutes of MIT-BIH record 208, embedded.
_target_: reservoir_ebm.datasets.public.demo
seconds: null
