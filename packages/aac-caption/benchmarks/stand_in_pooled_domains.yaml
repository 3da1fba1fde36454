# Five domains, whose test clips are pooled. See stand_in_embeddings.py for its input.
# The keyword lists are model-written. The learning rates are those of stand_in_domains.yaml.
title: Pooled domains on stand-in features
note: STAND-IN FEATURES. The input is five predicted keywords per clip, not an audio encoder's embeddings.
seeds: [0, 1, 2]
domains:
  - animals
  - vehicles
  - water=water,rain,river,stream,wave,sea,ocean,splash,drip,dripping,drop,fountain,waterfall,creek,shower,liquid
  - people=people,voice,crowd,talking,speech,children,chatter,conversation,footstep,walking,step,walk,restaurant
  - things=door,metal,wood,glass,plastic,paper,kitchen,machine,tool,mechanical,industrial,factory,click,creak,squeak
settings:
  preset: small
  weight_decay: 0.1
  mixup: 0.0
  masking: 0.0
  select: loss
  learning_rate: 2.0e-3
  model: {width: 128}
  decoding: {draws: 0}
  encoder: {name: precomputed, folder: stand-in/clotho}
adaptation: {replay: false, select: loss, epochs: 1}
methods:
  Generic: {}
  Full: {after: Generic, method: full, learning_rate: 3.0e-5}
  Attention frozen: {after: Generic, method: "freeze:roles=attention", learning_rate: 3.0e-5}
  LoRA: {after: Generic, method: lora, learning_rate: 1.0e-3}
  HPT: {after: Generic, method: hpt-gated, learning_rate: 3.0e-3}
