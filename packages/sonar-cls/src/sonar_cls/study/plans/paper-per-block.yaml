# A table of the HPT paper (arXiv 2504.15214), with a working adapter beside the published one, which cannot learn.
title: HPT and adapters, one per block
seeds: [0, 1, 2]
baseline: Linear probe
methods:
  Full fine-tuning: {preset: paper-full}
  Linear probe: {preset: paper-linear}
  Adapter 256 as published: {preset: paper-adapter-256-per-block}
  Adapter 128 as published: {preset: paper-adapter-128-per-block}
  Adapter 64 as published: {preset: paper-adapter-64-per-block}
  Working adapter 256: {preset: paper-working-adapter-256-per-block}
  Working adapter 128: {preset: paper-working-adapter-128-per-block}
  Working adapter 64: {preset: paper-working-adapter-64-per-block}
  HPT 4: {preset: paper-hpt-4-per-block}
  HPT 8: {preset: paper-hpt-8-per-block}
  HPT 16: {preset: paper-hpt-16-per-block}
