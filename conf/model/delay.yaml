# @package _global_
defaults:
  - /reservoir: delay

name: delay
