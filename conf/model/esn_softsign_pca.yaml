# @package _global_
defaults:
  - /reservoir: esn

name: esn_softsign_pca
reservoir: {activation: softsign}
pca: true
