title: Tunings against the frozen readout, on ESC-10
note: The loudest 2 s of each clip, through the first two blocks of Whisper-tiny.
seeds: [0]
baseline: frozen
settings:
  backbone: openai/whisper-tiny:2
  segment_seconds: 2
  epochs: 6
  select: loss
  schedule: cosine
  split: {folds: 5}
methods:
  frozen: {method: linear}
  LoRA: {method: lora, sweep: {learning_rate: [0.0003, 0.001, 0.003]}}
  adapter: {method: adapter, sweep: {learning_rate: [0.001, 0.003, 0.01]}}
  HPT: {method: hpt, sweep: {learning_rate: [0.001, 0.003, 0.01]}}
  gated HPT: {method: hpt-gated, sweep: {learning_rate: [0.001, 0.003, 0.01]}}
  gated HPT, other forms:
    sweep:
      method: ["hpt-gated:start=adaptive,shared=false", "hpt-gated:start=adaptive,placement=sequential", "hpt-gated:start=adaptive,bins=64,sites=attention/mlp"]
      learning_rate: [0.003, 0.01]
