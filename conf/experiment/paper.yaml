# @package _global_
# The paper as written. Its split puts half of each test window into training.
defaults:
  - override /head: paper

data: {seconds: 500}
split: {by: random}
