_target_: reservoir_ebm.reservoirs.EchoStateNetwork
units: 256
density: 0.1
topology: random  # random, ring, small_world or scale_free
spectral_radius: ${preset.esn.spectral_radius}
activation: tanh
leak: ${preset.esn.leak}  # one rate, or [low, high] for a spread
input_scale: ${preset.esn.input_scale}
bias: ${preset.esn.bias}
seed: ${seed}
