# The thesis's fourth experiment. DATA is Clotho, and OTHER is AudioCaps.
title: AudioCaps, then Clotho
settings: {preset: thesis}
adaptation: {preset: thesis}
methods:
  Clotho only: {}
  AudioCaps: {data: OTHER, vocabulary: [DATA]}
  Nothing frozen: {after: AudioCaps, method: full}
  All attention frozen: {after: AudioCaps, method: "freeze:roles=attention"}
  Encoder frozen: {after: AudioCaps, method: "freeze:roles=encoder"}
  Encoder attention frozen: {after: AudioCaps, method: "freeze:roles=encoder-attention"}
  Decoder attention frozen: {after: AudioCaps, method: "freeze:roles=decoder-attention"}
