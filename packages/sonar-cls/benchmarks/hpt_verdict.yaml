title: Tunings against the frozen readout, on ESC-10
note: The loudest 2 s of each clip, through the first two blocks of Whisper-tiny.
seeds: [0]
baseline: frozen
settings:
  backbone: openai/whisper-tiny:2
  segment_seconds: 2
  epochs: 4
  select: loss
  schedule: cosine
  split: {folds: 5}
# A tuning starts from a fitted readout. At a penalty of 20 that still errs on the training clips, which leaves the
# tuning something to learn; at the cross-validated penalty it makes no errors there.
methods:
  frozen: {method: linear}
  LoRA: {method: lora, penalty: 20, sweep: {learning_rate: [0.0003, 0.001, 0.003]}}
  adapter: {method: adapter, penalty: 20, sweep: {learning_rate: [0.001, 0.003, 0.01]}}
  HPT: {method: hpt, penalty: 20, sweep: {learning_rate: [0.001, 0.003, 0.01]}}
  gated HPT: {method: hpt-gated, penalty: 20, sweep: {learning_rate: [0.003, 0.01, 0.03]}}
  gated HPT, other forms:
    penalty: 20
    sweep:
      method:
        - hpt-gated:start=adaptive,shared=false
        - hpt-gated:start=adaptive,placement=sequential
        - hpt-gated:start=adaptive,bins=64,sites=attention/mlp
      learning_rate: [0.003, 0.01]
  gated HPT from the best readout: {method: hpt-gated, sweep: {learning_rate: [0.001, 0.01]}}
