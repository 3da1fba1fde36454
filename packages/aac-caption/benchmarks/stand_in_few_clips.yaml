# From AudioCaps to a few Clotho clips, at a size that one CPU core can run. See stand_in_embeddings.py for its input.
# The rates of full training, LoRA and HPT are each the best of three, by validation loss with 200 clips.
title: From AudioCaps to a few Clotho clips, on stand-in features
note: STAND-IN FEATURES. The input is AudioSet's labels for AudioCaps, and five predicted keywords for Clotho.
seeds: [0, 1, 2]
settings:
  preset: small
  weight_decay: 0.1
  mixup: 0.0
  masking: 0.0
  select: loss
  learning_rate: 2.0e-3
  model: {width: 128}
  decoding: {draws: 0}
  encoder: {name: precomputed, folder: stand-in}
adaptation: {replay: false, select: loss, min_steps: 0, learning_rate: 1.0e-3}
baseline: Unadapted
methods:
  AudioCaps: {data: OTHER, vocabulary: [DATA], epochs: 3}
  # LoRA starts as the model that it tunes, so at this rate it scores the AudioCaps model itself on Clotho.
  Unadapted: {after: AudioCaps, method: lora, max_clips: 2, epochs: 1, learning_rate: 1.0e-30}
  50 clips, full: {after: AudioCaps, max_clips: 50, epochs: 8, method: full}
  50 clips, attention frozen: {after: AudioCaps, max_clips: 50, epochs: 8, method: "freeze:roles=attention"}
  50 clips, encoder frozen: {after: AudioCaps, max_clips: 50, epochs: 8, method: "freeze:roles=encoder"}
  50 clips, encoder attention frozen: {after: AudioCaps, max_clips: 50, epochs: 8, method: "freeze:roles=encoder-attention"}
  50 clips, decoder attention frozen: {after: AudioCaps, max_clips: 50, epochs: 8, method: "freeze:roles=decoder-attention"}
  50 clips, LoRA: {after: AudioCaps, max_clips: 50, epochs: 8, method: lora, learning_rate: 1.0e-2}
  50 clips, HPT: {after: AudioCaps, max_clips: 50, epochs: 8, method: hpt-gated, learning_rate: 1.0e-1}
  50 clips, from scratch: {max_clips: 50, epochs: 30, validate_every: 42}
  200 clips, full: {after: AudioCaps, max_clips: 200, epochs: 4, method: full}
  200 clips, attention frozen: {after: AudioCaps, max_clips: 200, epochs: 4, method: "freeze:roles=attention"}
  200 clips, encoder frozen: {after: AudioCaps, max_clips: 200, epochs: 4, method: "freeze:roles=encoder"}
  200 clips, encoder attention frozen: {after: AudioCaps, max_clips: 200, epochs: 4, method: "freeze:roles=encoder-attention"}
  200 clips, decoder attention frozen: {after: AudioCaps, max_clips: 200, epochs: 4, method: "freeze:roles=decoder-attention"}
  200 clips, LoRA: {after: AudioCaps, max_clips: 200, epochs: 4, method: lora, learning_rate: 1.0e-2}
  200 clips, HPT: {after: AudioCaps, max_clips: 200, epochs: 4, method: hpt-gated, learning_rate: 1.0e-1}
  200 clips, from scratch: {max_clips: 200, epochs: 12, validate_every: 100}
  1000 clips, full: {after: AudioCaps, max_clips: 1000, epochs: 2, method: full}
  1000 clips, attention frozen: {after: AudioCaps, max_clips: 1000, epochs: 2, method: "freeze:roles=attention"}
  1000 clips, encoder frozen: {after: AudioCaps, max_clips: 1000, epochs: 2, method: "freeze:roles=encoder"}
  1000 clips, encoder attention frozen: {after: AudioCaps, max_clips: 1000, epochs: 2, method: "freeze:roles=encoder-attention"}
  1000 clips, decoder attention frozen: {after: AudioCaps, max_clips: 1000, epochs: 2, method: "freeze:roles=decoder-attention"}
  1000 clips, LoRA: {after: AudioCaps, max_clips: 1000, epochs: 2, method: lora, learning_rate: 1.0e-2}
  1000 clips, HPT: {after: AudioCaps, max_clips: 1000, epochs: 2, method: hpt-gated, learning_rate: 1.0e-1}
  1000 clips, from scratch: {max_clips: 1000, epochs: 5, validate_every: 625}
