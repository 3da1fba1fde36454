# `adapt` with no option, against the best fixed recipe of stand_in_few_clips.yaml, which has the same first model.
title: Adapting with no option, on stand-in features
note: STAND-IN FEATURES. The input is AudioSet's labels for AudioCaps, and five predicted keywords for Clotho.
seeds: [0, 1, 2]
settings:
  preset: small
  select: loss
  learning_rate: 2.0e-3
  model: {width: 128}
  decoding: {draws: 0}
  encoder: {name: precomputed, folder: stand-in}
baseline: 50 clips, fixed
methods:
  AudioCaps: {data: OTHER, vocabulary: [DATA], epochs: 3}
  50 clips, no option: {after: AudioCaps, max_clips: 50}
  50 clips, fixed: {after: AudioCaps, max_clips: 50, epochs: 8, select: loss, learning_rate: 1.0e-3, replay: false}
  200 clips, no option: {after: AudioCaps, max_clips: 200}
  200 clips, fixed: {after: AudioCaps, max_clips: 200, epochs: 4, select: loss, learning_rate: 1.0e-3, replay: false}
