"""The models that ship with the package."""

MODELS = {
    "default": "Echo state network and the memory head. The one to use on a recording.",
    "esn_tanh_raw": "Study variant: tanh echo state network, raw states, state-space head.",
    "esn_tanh_pca": "Study variant: tanh echo state network, PCA, state-space head.",
    "esn_softsign_raw": "Study variant: softsign echo state network, raw states, state-space head.",
    "esn_softsign_pca": "Study variant: softsign echo state network, PCA, state-space head.",
    "lsm_spikes": "Study variant: liquid state machine, spikes, state-space head.",
    "lsm_rates": "Study variant: liquid state machine, firing rates, state-space head.",
}
