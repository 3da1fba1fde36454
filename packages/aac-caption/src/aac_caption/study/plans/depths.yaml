# The thesis's second experiment.
title: BART layers
baseline: 6 layers
settings: {preset: thesis, tokenizer: bart}
methods:
  4 layers: {model: {encoder_layers: 4, decoder_layers: 4}}
  6 layers: {model: {encoder_layers: 6, decoder_layers: 6}}
  12 layers: {model: {encoder_layers: 12, decoder_layers: 12}}
