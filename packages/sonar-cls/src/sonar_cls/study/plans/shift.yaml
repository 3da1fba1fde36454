# For a CSV whose `split` column keeps another site, season or recorder for the test. It runs on a CPU.
title: Tuning methods under a shift
note: Every choice is made on validation audio like the training audio. Only the test audio is shifted.
seeds: [0, 1, 2]
baseline: Frozen
settings:
  backbone: openai/whisper-tiny:2
  segment_seconds: 2
  epochs: 4
  select: loss
  schedule: cosine
# A tuning starts from a fitted readout. At a penalty of 20 that still errs on the training clips, which leaves the
# tuning something to learn.
methods:
  Frozen: {method: linear}
  Frozen, as the tunings start: {method: linear, penalty: 20}
  LoRA: {method: lora, penalty: 20, sweep: {learning_rate: [0.001, 0.003]}}
  HPT: {method: hpt, penalty: 20, sweep: {learning_rate: [0.003, 0.01]}}
  Gated HPT: {method: "hpt-gated:start=adaptive,shared=false", penalty: 20, sweep: {learning_rate: [0.01, 0.03]}}
  LoRA from the frozen readout: {method: lora, sweep: {learning_rate: [0.0003, 0.001]}}
  Gated HPT from the frozen readout:
    {method: "hpt-gated:start=adaptive,shared=false", sweep: {learning_rate: [0.003, 0.01]}}
