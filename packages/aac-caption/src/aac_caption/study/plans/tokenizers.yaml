# The thesis's third experiment, which used 6 layers.
title: Tokenizers
settings: {preset: thesis, model: {encoder_layers: 6, decoder_layers: 6}}
methods:
  BART's: {tokenizer: bart}
  Extended: {tokenizer: extended}
  BPE: {tokenizer: bpe}
