# Long strips, with fresh gaps every time.
_target_: reservoir_ebm.training.samplers.EpisodeSampler
gap: ${gap}
placement: ${placement}
seconds: [70, 130]    # the length of a strip
short_share: 0.12     # of strips are 10 to 30 s instead
packet_share: 0.18    # have dense packet loss
flipped_share: 0.25   # are upside down
resampled_share: 0.3  # are at one of these rates:
rates: [100, 128, 200, 250, 500, 1000]
gaps: 20              # scored in one strip, at most
batch_size: 1         # strips
batches: [100, 30, 30]  # in a training epoch, in validation, in the test
