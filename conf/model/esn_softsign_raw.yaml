# @package _global_
defaults:
  - /reservoir: esn

name: esn_softsign_raw
reservoir: {activation: softsign}
