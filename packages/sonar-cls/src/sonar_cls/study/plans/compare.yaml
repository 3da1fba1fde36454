# Every kind of method once, at its usual learning rate. A first look at a new corpus.
title: Tuning methods compared
seeds: [0, 1, 2]
baseline: Linear probe
methods:
  Linear probe: {method: linear}
  Full fine-tuning: {method: full}
  HPT: {method: hpt}
  Gated HPT: {method: hpt-gated}
  Adapter as published: {method: "adapter:start=zero"}
  Working adapter: {method: adapter}
  LoRA: {method: lora}
  SSF: {method: ssf}
  Gated HPT + LoRA: {method: hpt-gated+lora}
