_target_: reservoir_ebm.reservoirs.LiquidStateMachine
units: 256
density: 0.1
topology: random  # random, ring, small_world or scale_free
spectral_radius: 0.7
excitatory: 0.8
tau_membrane: ${preset.lsm.tau_membrane}  # steps: one value, or [low, high] for a spread
tau_synapse: ${oc.select:preset.lsm.tau_synapse,5}
threshold: 1.0
refractory: 2
levels: 4
level_range: [-1.0, 1.0]
input_scale: ${preset.lsm.input_scale}
analog_scale: ${preset.lsm.analog_scale}
bias: ${preset.lsm.bias}
output: rates  # or spikes
tau_rate: ${preset.lsm.tau_rate}
backend: kernel  # or snntorch: the same spikes, far more slowly
seed: ${seed}
