# A table of the HPT paper (arXiv 2504.15214), with a working adapter beside the published one, which cannot learn.
title: HPT against LoRA and SSF
seeds: [0, 1, 2]
baseline: Linear probe
methods:
  Full fine-tuning: {preset: paper-full}
  Linear probe: {preset: paper-linear}
  Adapter 64 as published: {preset: paper-adapter-64}
  Working adapter 64: {preset: paper-working-adapter-64}
  HPT 16: {preset: paper-hpt-16}
  LoRA 6: {preset: paper-lora-6}
  LoRA 12: {preset: paper-lora-12}
  SSF LayerNorm: {preset: paper-ssf-layernorm}
  SSF MHSA: {preset: paper-ssf-mhsa}
  SSF MHSA & FFN: {preset: paper-ssf-all}
