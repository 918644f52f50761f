# Short windows with one gap each. Their features are computed once and kept.
_target_: reservoir_ebm.training.samplers.WindowSampler
gap: ${gap}
placement: ${placement}
fs: ${head.fs}
window: ${window}
stride: 128
batch_size: 64
scaling: local  # local: by the QRS height near each window; global: one scale for all
# If not 0, an epoch trains on so many long strips with fresh gaps, and windows only score.
# auto is one for each 15 s of training signal.
episodes: ${oc.select:preset.episodes,0}
