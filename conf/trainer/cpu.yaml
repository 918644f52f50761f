# Arguments of lightning.Trainer; add others with +trainer.NAME=VALUE.
accelerator: cpu
devices: 1
max_epochs: ???  # set by the head
gradient_clip_val: 1.0
enable_progress_bar: true
