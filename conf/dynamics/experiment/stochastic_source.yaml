# The same two reservoirs, on exact samples of dm = V(m) dt + σ dW.
defaults:
  - tanh_reservoir
  - _self_

stochastic: true
levels: [1.0e-4, 1.0e-2, 0.3, 3.0]
