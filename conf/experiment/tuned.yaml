# @package _global_
# The paper's models and data, split by time, with the state-space head.
data: {seconds: 500}
split: {by: time}
