# @package _global_
# The paper's models and data, split by time, with the refit and the settings of conf/head/state_space.yaml.
data: {seconds: 500}
split: {by: time}
