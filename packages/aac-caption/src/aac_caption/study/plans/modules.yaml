# The thesis's first experiment. PaSST's three modules have the same scene embedding, so they can differ only in
# their timestamp embeddings, which are tried both ways that the thesis can be read.
title: PaSST modules
settings: {preset: thesis, tokenizer: bart, model: {encoder_layers: 6, decoder_layers: 6}}
methods:
  Scene embedding: {encoder: {output: scene}}
  base, one vector: {encoder: {output: base, positions: 1}}
  base2level, one vector: {encoder: {output: base2level, positions: 1}}
  base2levelmel, one vector: {encoder: {output: base2levelmel, positions: 1}}
  base, 32 positions: {encoder: {output: base}}
  base2level, 32 positions: {encoder: {output: base2level}}
  base2levelmel, 32 positions: {encoder: {output: base2levelmel}}
  Patch sequence: {encoder: {output: sequence}}
