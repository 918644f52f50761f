# @package optimizer
# Ten steps of warm-up, then half a cosine down to zero at the last step.
schedule: cosine
