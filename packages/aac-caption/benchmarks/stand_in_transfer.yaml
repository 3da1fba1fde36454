# One transfer at a size that one CPU core can run. See stand_in_embeddings.py for its input.
title: AudioCaps, then Clotho, on stand-in features
note: STAND-IN FEATURES. The input is AudioSet's labels for AudioCaps, and five predicted keywords for Clotho.
seeds: [0]
settings:
  preset: small
  weight_decay: 0.1
  mixup: 0.0
  masking: 0.0
  learning_rate: 1.0e-3
  model: {init: bart}
  decoding: {draws: 0}
  encoder: {name: precomputed, folder: stand-in}
adaptation: {replay: false, epochs: 4, learning_rate: 1.0e-3, weight_decay: 0.1}
methods:
  Clotho only: {encoder: {folder: stand-in/clotho}}
  AudioCaps: {data: OTHER, vocabulary: [DATA], epochs: 2}
  AudioCaps first, encoder attention frozen: {after: AudioCaps, method: "freeze:roles=encoder-attention"}
