# The domain study at a size that one CPU core can run. See stand_in_embeddings.py for its input.
# Each kind of adaptation has the learning rate that did best on the animals' validation clips.
title: Domain adaptation on stand-in features
note: STAND-IN FEATURES. The input is five predicted keywords per clip, not an audio encoder's embeddings.
domains: [animals, vehicles]
settings:
  preset: small
  weight_decay: 0.1
  mixup: 0.0
  masking: 0.0
  learning_rate: 1.0e-3
  model: {init: bart}
  decoding: {draws: 0}
  encoder: {name: precomputed, folder: stand-in/clotho}
adaptation: {replay: false, epochs: 1, learning_rate: 3.0e-5}
methods:
  Generic: {}
  External: {train_on: external}
  Generic first, nothing frozen: {after: Generic, method: full}
  Generic first, all attention frozen: {after: Generic, method: "freeze:roles=attention"}
  Generic first, encoder frozen: {after: Generic, method: "freeze:roles=encoder"}
  Generic first, encoder attention frozen: {after: Generic, method: "freeze:roles=encoder-attention"}
  Generic first, decoder attention frozen: {after: Generic, method: "freeze:roles=decoder-attention"}
  Generic first, LoRA: {after: Generic, method: lora, learning_rate: 1.0e-3}
  Generic first, gated HPT: {after: Generic, method: hpt-gated, learning_rate: 3.0e-3}
  Domain only: {train_on: domain}
  External first, nothing frozen: {after: External, method: full, learning_rate: 1.0e-3}
  External first, all attention frozen: {after: External, method: "freeze:roles=attention", learning_rate: 1.0e-3}
  External first, encoder attention frozen: {after: External, method: "freeze:roles=encoder-attention", learning_rate: 1.0e-3}
