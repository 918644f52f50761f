# @package _global_
defaults:
  - /reservoir: esn
  - override /head: memory

name: default
reservoir: {activation: softsign, density: 0.04}
