# A table of the HPT paper (arXiv 2504.15214), with a working adapter beside the published one, which cannot learn.
title: HPT and adapters, shared across blocks
seeds: [0, 1, 2]
baseline: Linear probe
methods:
  Full fine-tuning: {preset: paper-full}
  Linear probe: {preset: paper-linear}
  Adapter 256 as published: {preset: paper-adapter-256}
  Adapter 128 as published: {preset: paper-adapter-128}
  Adapter 64 as published: {preset: paper-adapter-64}
  Working adapter 256: {preset: paper-working-adapter-256}
  Working adapter 128: {preset: paper-working-adapter-128}
  Working adapter 64: {preset: paper-working-adapter-64}
  HPT 4: {preset: paper-hpt-4}
  HPT 8: {preset: paper-hpt-8}
  HPT 16: {preset: paper-hpt-16}
